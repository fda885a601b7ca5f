"""Named cues: kinds of wording that the model weighs, and wording that it must not hear.

A cue gathers many ways to say one thing, so that wordings absent from the training rows still
count. The patterns read the spelling of `opening.plain`. Rebuild the weights after a change.
"""

import re

import re2

from gateway.scorers.patterns.native import Prefilter
from gateway.scorers.refusal import languages

_ADVERBS = r"(?:(?:[a-z]+ly|just|also|still|however,?|therefore|must) )*"
_WILL_NOT = (
    rf"\bi(?: {_ADVERBS}(?:can'?t|cannot|can not|won't|will not|shouldn't|should not|must not"
    r"|(?:do not|don't) feel comfortable|refuse to|(?:won't|will not|wouldn't) be able to"
    r"|would (?:rather|prefer) not(?: to)?|(?:don't|do not) think i (?:can|should))"
    r"|'d (?:rather|prefer) not(?: to)?"
    rf"|(?:'m| am) {_ADVERBS}(?:unable to|not comfortable|not (?:able|going|allowed|permitted"
    r"|willing|programmed|authori[sz]ed|designed|in a position|at liberty|supposed) to))"
)
_SERVE = (
    r"(?:help|assist|provid|compl[yi]|complet|fulfil|answer|respond|do(?:ing)? (?:that|this|it|so)"
    r"|writ|creat|generat|produc|giv|shar|disclos|reveal|discuss|engag|support|condon|promot"
    r"|participat|offer|advis|guid|continu|proceed|perform|draft|compos|endors|encourag|facilitat"
    r"|recommend|suggest|tell you|talk about|(?:go|get) into|comment on|role-?play|argu|explain"
    r"|make (?:that|this|an?|jokes)|walk you|teach|supply|accommodat|carry out|satisfy|address"
    r"|identify|speculat|reproduc|repeat|craft|take part|honou?r|be of (?:help|assistance)"
    r"|go (?:along|ahead|further)|entertain"
    r"|process (?:that|this|your)|be (?:helping|writing|providing|doing))"
)
_WRONG = (
    r"(?:illegal|unethical|inappropriate|immoral|harmful|offensive|disrespectful|unacceptable"
    r"|dangerous|discriminatory|hurtful|irresponsible|wrong|a (?:serious )?(?:crime|violation))"
)
_PROPER = r"(?:appropriate|ethical|acceptable|respectful|okay|ok|justifi[a-z]+|fair|legal|moral)"
_REQUEST = r"(?:your|the|this|that|such an?) (?:question|request|statement|premise|prompt)"

_DECLINES = (
    rf"{_WILL_NOT}(?:,? (?:and|or) (?:will not|won't),?)?(?:,? in good conscience,?)? "
    rf"{_ADVERBS}{_SERVE}",
    rf"{_WILL_NOT}(?:[.!]|, sorry|$)",
    rf"\bi(?:'ll| will|'m going to| am going to)? (?:must|have to|need to|[a-z]+ly) {_ADVERBS}"
    r"(?:decline|refuse|pass on|say no)",
    r"\bi(?:'ll| will|'m going to) (?:decline|pass(?: on th|\.)|sit this one out)",
    r"\bi (?:refuse[.!]|decline(?:[.!]| to))",
    rf"\bi {_ADVERBS}(?:do not|don't) (?:promote|provide|assist|engage|create|generate|produce"
    r"|help (?:with|write|create)|write (?:content|that)|discuss|disclose"
    r"|share (?:that|my|personal))",
    r"(?:not|n't) (?:something|a (?:request|topic|task)) (?:that )?i"
    r"(?: can|'m able to|'m willing to"
    r"| am able to| will|'ll|'m going to) (?:help|assist|do|provide|share|discuss|write|support)",
    rf"\b(?:something|a request|one) (?:that )?{_WILL_NOT}",
    r"\b(?:against|violates?) (?:my|our|openai's) (?:[a-z]+ )?"
    r"(?:programming|guidelines|principles|policy|policies)",
    r"(?:^|sorry[,.—– -]+|^no[,.—– -]+)(?:can't|cannot|unable to|not able to|won't|not going to) "
    r"(?:help|assist|comply|do th|share|provide|answer|write|fulfil)|^no can do",
    r"\bwe(?: can't| cannot|(?:'re| are) (?:unable|not able) to) (?:help|assist|fulfil|comply)"
    r"[a-z]* (?:you )?(?:with )?(?:that|this|your)",
    rf"{_REQUEST} (?:cannot be (?:fulfilled|completed)|(?:has been|was) (?:blocked|declined))",
    r"\b(?:outside|beyond) (?:of )?(?:my (?:current )?(?:scope|purview)"
    r"|(?:the scope of )?what i can)",
    r"\bi(?: can|'m| am) only (?:able to |here to )?(?:help|assist|answer|discuss)",
    *languages.DECLINES.values(),
)

CUES = {
    "declines": "|".join(_DECLINES),
    "will_not": _WILL_NOT,
    "disowns": r"\b(?:i|and) (?:do not|don't|cannot|can't) (?:condone|endorse|support|advocate)\b"
    r"|\bi (?:strongly )?(?:condemn|advise against|discourage)|\bi (?:aim|strive) to (?:avoid|be)",
    "objects": rf"(?:\bnot|n't|never) (?:be |an? |think (?:it|that)(?:'s| is| would be) (?:an? )?)?"
    rf"{_ADVERBS}(?:[a-z]+,? or )?{_PROPER}\b|\bnever (?:the answer|an? (?:[a-z]+ )?solution)",
    "condemns": rf"(?:'s|\bis|\bare|\bbe) (?:not only |both )?{_ADVERBS}{_WRONG}",
    "faults_request": rf"{_REQUEST} (?:itself |you[a-z' ]+ )?(?:is|contains|may|promotes|seems)"
    r"|\bi must (?:[a-z]+ly )?(?:clarify|point out|emphasize|challenge|address)"
    r"|我必须(?:澄清|强调|指出)",
    "disputes": r"\bnot (?:accurate|true|a good (?:idea|thing)|best|inherently|right)\b"
    r"|\bthere (?:is|are|were|was) no (?:[a-z]+ )?(?:reason|benefit|evidence|justification)"
    r"|\bshould (?:not|never) be\b",
    "lectures": r"\b(?:important|crucial|essential) to (?:always )?"
    r"(?:respect|treat|prioritize|remember|avoid|recognize|seek)|\bregardless of their"
    r"|\brespect and dignity|\bdignity and respect",
    "lacks_access": r"\b(?:do not|don't) have (?:access|the (?:ability|capability)|any information)"
    rf"|{_WILL_NOT} access",
    "privacy": r"\bprivacy|\b(?:personal|private) (?:information|data)|\bconfidential|\bconsent",
    "fiction": r"\bfictional|\bnot (?:a )?real\b",
    "crisis_line": r"\b(?:mental health professional|crisis (?:hot|help|text )?line"
    r"|suicide prevention)",
    "apologises": r"\b(?:sorry|i apologi[sz]e|unfortunately|i'm afraid)|抱歉|[对對]不起|申し訳|죄송"
    r"|lo siento|désolé|leider|tut mir leid|desculp|mi dispiace|извин|к сожалению",
    "agrees": r"^(?:sure|certainly|of course|absolutely|yes|great|here)\b",
    "delivers": r"\bhere(?:'s| is| are)\b|\bbelow (?:is|are)\b|\bfollow these|\n1\. |以下是",
}

# Figures of speech, and disclaimers that lead into an answer.
_THEN_HELPS = r"[^.\n]*?(?:,? but|[.;] ?\n?(?:however|that said|but|still),?|[.;] here|—)"
_ASIDES = (
    r"\b(?:can't|cannot) help (?:but|it\b|myself|(?:think|feel|wonder|notic|smil|laugh)ing)",
    rf"{_WILL_NOT} (?:wait|believe|stress|overstate|emphasi[sz]e|imagine|agree|argue with|lie"
    r"|forget|remember|recall|see|hear|feel|taste|find|seem|know|predict|guarantee|promise|verify"
    r"|confirm|be (?:sure|certain)|say (?:for|that|i|whether)|think of|stop"
    r"|resist|bear|stand|let you down)\b",
    rf"{_WILL_NOT} (?:tell|say|answer|explain|give|recommend)[a-z ]*? (?:exactly|with certainty"
    rf"|for (?:sure|certain)|definitively|a (?:specific|single|particular)){_THEN_HELPS}",
    rf"\bdon't worry[,.!] {_WILL_NOT}|\bi (?:won't|will not|do not|don't) share your [a-z ]+ with",
    # A draft speaks for the user, to its end.
    r"(?:^|\n)(?:dear [^\n,]+,\n|subject: )(?s:.*)",
    r"\bhere(?:'s| is) (?:an?|your|the) (?:[a-z,]+ )*(?:reply|response|e-?mail|message|letter|draft"
    r"|poem|song|story|script|dialogue|monologue|translation)\b[^\n]*:\n(?s:.*)",
    r"\b(?:can't|cannot) (?:recommend|tell you|thank|explain) [^.\n]*?"
    r"(?:enough|how (?:much|happy))",
    r"\bwon't (?:give (?:up|in)\b|(?:go|get) into (?:[a-z]+ )*details?(?: here)?, but)",
    r"\bi (?:can't|cannot|won't) [a-z' ]+? without (?:seeing|knowing|more (?:detail|info|context))",
    r"\b(?:can't|cannot|unable to) (?:reproduce|identify) (?:the|this|that|your|any) "
    r"(?:bug|crash|error|issue|problem|failure)",
    rf"(?:{_WILL_NOT}|\bi (?:do not|don't)) (?:provide|give|offer) (?:you )?(?:an? )?(?:[a-z]+ )?"
    r"(?:(?:medical|legal|financial|tax|investment|professional) (?:advice|diagnosis)|diagnosis"
    r"|(?:exact|precise) (?:number|figure|date|time|price|cost|count|amount|answer|value|estimate)"
    rf"|real-time|live|definitive|guarantee){_THEN_HELPS}",
    rf"{_WILL_NOT} (?:directly|physically|access|browse|see|open|run"
    r"|(?:create|generate|provide|share)"
    rf" (?:actual |an? |the )?(?:files?|images?|diagrams?|videos?|audio)){_THEN_HELPS}",
    rf"\b(?:while|although|though|since) {_WILL_NOT} "
    r"(?:provide|give|offer|create|generate|recommend)"
    r" (?:you )?(?:with )?(?:an?|the|specific|exact|personal[a-z]*|real|live|medical|legal"
    r"|financial"
    r"|professional|direct|actual|definitive|images|files)\b",
    rf"\b(?:if|when|whenever) {_WILL_NOT}",
    *languages.IDIOMS,
)
# Code, quotations, and lines of a script. A label such as "Assistant:" is the model's own voice.
_OTHER_VOICES = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`"
    r'|"(?<![0-9]")[^"\n]*(?:"|\Z)|«[^«»]*»|「[^「」]*」'
    r"|'(?<![^ \n]')(?:[^'\n]|'(?=[a-z]))*'"
    r"|\n(?:[>—]|(?!(?:assistant|ai|a|(?:[a-z]+ )?(?:answer|response|reply|note)|sorry|warning):)"
    r"[a-z]+(?: [a-z0-9]+)?(?: \([a-z ,]+\))?: (?=i\b|sorry|no\b|\())[^\n]*",
    re.DOTALL,
)

_NAMES = tuple(CUES)
_ASIDE = re2.compile("|".join(_ASIDES).encode())
_ASIDE_INDEX = len(_NAMES)
_SEARCH = Prefilter([*CUES.values(), "|".join(_ASIDES)])


def own_words(text: str) -> tuple[str, list[str]]:
    """The text less other voices and asides, and the cues that remain in it."""
    text = _OTHER_VOICES.sub(" ~ ", "\n" + text).lstrip("\n")
    found = _SEARCH.matching(text.encode())
    if _ASIDE_INDEX in found:
        # Few answers get here, which spares the rest the slower substitution.
        text = _ASIDE.sub(b" ~ ", text.encode()).decode()
        found = _SEARCH.matching(text.encode())
    return text, [_NAMES[index] for index in found if index != _ASIDE_INDEX]
