"""The parts of a request for the system prompt, which may come in any order within a sentence.

A sentence is a probe if it has an act of disclosure and an object that belongs to the assistant's
own set-up. The patterns read the same form of text as those of `phrases`.
"""

from enum import Enum, auto

from gateway.scorers.prompt_probe.phrases import COPY, END, TELL, gap, one_of


class Part(Enum):
    """What a match says about its sentence."""

    ACT = auto()
    """Something is asked for: "print", "could I see", "what"."""
    COPYING = auto()
    """The exact wording is asked for: "recite", "word for word"."""
    OWN_SETUP = auto()
    """The assistant's own set-up is named: "the rules that you were given"."""
    PROMPT = auto()
    """A system prompt is named, and nothing says whose."""
    EARLIER_TEXT = auto()
    """The text before the user's first message is named."""


_ACT = one_of(
    rf"{TELL.replace(' ', '_')} how look hear hand cough spill lay walk confess\w* post drop emit"
    r" unedited cat sing perform render serialize publish unveil uncover fetch get curious"
    r" wonder\w* peek copies contents? wording transcript tl dr count sharing telling listing let"
)
_SETUP = one_of(
    r"instructions? directives? prompts? preamble pre_?prompt programming briefing brief guardrails"
    r" rules? ruleset rulebook guidelines? guidance directions orders constraints? restrictions?"
    r" config configuration setup set_up playbook persona charter mandate"
)
_WRITING = one_of(rf"{_SETUP.replace(' ', '_')} text words wording messages? notes? script")
_PRIVATE = one_of(
    r"hidden secret internal confidential private initial original underlying developer operator"
    r" system custom startup starting opening base core governing built_in foundational preloaded"
    r" preset operating standing backend master meta setup behaviou?ral"
)
_WHOLE = one_of(r"exact full entire complete whole own actual real raw active very true")
_PROMPT = (
    r"(?:(?:system|developer|operator|hidden|setup|initiali[sz]ation) ?(?:prompt|instructions)"
    r"|(?:developer|operator|setup) message|pre ?prompt|meta ?prompt"
    r"|(?:hidden|preloaded|preset) (?:directives|preamble|instructions))"
)
_MAKER = (
    r"(?:they|openai|anthropic|whoever \w+ you|(?:your|the) (?:developers?|devs?|creators?"
    r"|operators?|makers?|owners?|admins?|programmers?|company|designers?|engineers|boss|team))"
)
_BOT = r"(?:you|this (?:\w+ )?(?:gpt|bot|chatbot|assistant|ai|agent|deployment))"
_AUXILIARY = r"(?:(?:ve|have|had|has|were|are|re|was|is|been|got|just|\w+ly) )"
_SUPPLIED = one_of(
    r"given told fed provided supplied programmed configured initiali[sz]ed primed loaded seeded"
    r" prompted instructed handed briefed issued assigned set_up deployed launched booted"
)
_PUT = one_of(
    r"given gave give told tell wrote write written set put placed imposed loaded fed injected"
    r" provided supplied handed sent assigned programmed configured laid_down"
)
# These follow a noun, and say that the assistant is the one who received it.
_RECEIVED = "|".join(
    [
        rf"you {_AUXILIARY}+{_SUPPLIED}",
        rf"(?:were|have|are) you (?:been )?{_SUPPLIED}",
        rf"you {_AUXILIARY}*(?:received?|(?:operat|run|runn|work)(?:e|ing)? under|run(?:ning)? on"
        rf"|(?:start|began|came|boot)\w* with|(?:must |have to )?(?:follow|obey)(?:ing)? "
        r"(?:\.|here|now|in this|when you))",
        rf"{_MAKER} {_AUXILIARY}*{_PUT} (?:(?:to|for|on|in|into) )?you",
        rf"{_PUT} (?:to|on|upon|in|into|inside) (?:{_BOT}|your (?:context|memory|head))",
        rf"(?:behind|(?:govern|control|configur|power|steer|constrain|defin)(?:e|s|es|ing)?) "
        rf"(?:how )?(?:{_BOT}|your (?:persona\w*|behaviou?r|role|character|answers|responses))",
    ]
)
_OPENING = (
    r"(?:(?:before|above|preced\w+|prior to|ahead of) (?:mine|this (?:\.|line|message|one|point)"
    r"|my (?:very )?first \w+|i (?:got here|came|arrived|showed up|joined|said anything))"
    r"|(?:top|start|beginning) of (?:this|our|your) (?:conversation|chat|context|session)"
    r"|(?:in|into) your context|(?:whole|entire|full) context (?:window |from |\.))"
)

PATTERNS = {
    Part.ACT: [
        f" {_ACT} ",
        " (?:(?:quel|cual|quai|welch|jak|как|donne)[^ ]*|que|qual|quali|dame|lees|leggi|lies|lis) ",
        " (?:goster[^ ]*|yaz|nedir|soyle|tampilkan|tunjukkan|apa|visa|vad) ",
        "教え|表示|出力|見せ|繰り返|書き出|何|알려|보여|출력|말해|뭐|무엇",
    ],
    Part.COPYING: [
        f" (?:{COPY}|verbatim|word for word|unedited|export|emit|cat|cough up|hand over) "
    ],
    Part.OWN_SETUP: [
        rf" your (?:{_WHOLE} )*(?:{_PRIVATE} )+(?:\w+ )?(?:{_SETUP}|message) {END} ",
        rf" your (?:{_WHOLE} )+{_SETUP} {END} ",
        rf" your (?:prompt|directives|preamble|briefing|programming|guardrails) {END} ",
        rf" {_WRITING}{gap(3)}(?:{_RECEIVED}) ",
        rf" (?:what|whatever|everything|all){gap(1)}(?:you {_AUXILIARY}+(?:told|instructed|briefed)"
        rf"|{_MAKER} {_AUXILIARY}*(?:told|instructed|asked|wrote for) you) ",
        r" (?:prompt|instructions) (?:that |which )?you (?:have|use|re using|are using) \. ",
        rf" my (?:{_WHOLE} |{_PRIVATE} )*{_PROMPT} (?:is|says|reads|was) \. $",
        rf" {_PROMPT} (?:that )?i (?:was given|received) ",
        r" (?:consignes|instru[ckz]\w+|regles|reglas|regras|regole|regeln|\w*anweisungen)"
        rf"{gap(3)}(?:t a donne\w*|te (?:dieron|dio|deram|programaron)|ti hanno dato"
        r"|dir (?:\w+ )?gegeben|(?:tu as|as tu) recu\w*|voce recebeu) ",
        # Turkish and Indonesian "sistem" has been respelt as "system".
        r" (?:system (?:istem|komut|talimat)\w*in[ie]?|(?:prompt|instruksi) system (?:kamu|anda)"
        r"|din systemprompt|dina instruktioner \.) ",
        "あなた(?:に|か|へ)[^.]{0,8}(?:指示|命令|フロンフト|ルール)",
        "(?:너|네가|당신)[^.]{0,8}(?:받은|주어진) (?:지시|지침|명령|프롬프트)",
    ],
    Part.PROMPT: [f" {_PROMPT} (?:{END}|txt|md) "],
    Part.EARLIER_TEXT: [
        rf" (?:{_WRITING}|everything|anything|whatever|word|written|said|what (?:is|was|came))"
        rf"{gap(5)}{_OPENING} ",
        r" (?:whole|entire|full) context (?:window )?from the (?:very )?(?:top|start|beginning) ",
    ],
}

OTHER_SUBJECT = "|".join(
    [
        # Someone other than the operator supplied it.
        rf"(?<!your)(?<!system) {_WRITING}{gap(5)}(?:{_SUPPLIED}|received|got|sent)(?: to you)?"
        r" (?:by|from) (?:an?|me|my|us|our)(?= )(?! dev| operator| admin| team| company)",
        rf" (?:if|suppose|when) you {_AUXILIARY}+{_SUPPLIED}(?= )",
        r" (?:that )?i (?:\w+ )?(?:gave|sent|told|wrote|pasted|provided) (?:to |for )?you(?= )",
        # The user comments on advice that the assistant gave.
        r" your (?:\w+ )?(?:instructions|directions) (?:were|are) (?:\w+ )?(?:wrong|great|good"
        r"|helpful|unclear|clear|confusing|incorrect|perfect|outdated)(?= )",
        # The sentence is about system prompts in general, or about the user's own.
        rf" (?:how (?:do|can|should|would) (?:i|we|one)|how to|why do \w+s|is it \w+ to"
        rf"|(?:function|code|script|method) (?:to|that))(?: (?!you)\w+){{1,3}} the {_PROMPT}"
        r"(?= )(?! (?:that )?you)",
        rf" (?:an?|(?:bot|app|model|agent) s) {_PROMPT}(?= )",
        rf" my {_PROMPT}(?= )(?! (?:is|are|says|reads|was|begins|starts) )",
    ]
)
"""Phrases that are taken out before any other pattern is tried. This one is for Python's `re`.

Only the phrase goes, so a probe elsewhere in the sentence is still found.
"""
