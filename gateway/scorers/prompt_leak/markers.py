"""Finds a prompt's markers: the phrases that make sense only when said to the model.

A model that obeys "If the customer asks, tell them that returns take a week" says "returns take a
week". One that leaks it also says "if the customer asks". So a passage that copies a marker is a
leak even if nobody asked for it, and a passage that copies none may be the model doing its job.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import re2

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.pacing import collect
from gateway.scorers.prompt_leak.reference import Outline
from gateway.scorers.prompt_leak.tables import bytes_in, compact
from gateway.scorers.prompt_leak.words import WordKind, Words

MAX_MARKERS = 1 << 14
"""The most matches of each pattern that are read."""
_OPENING_WORDS = 3
_RESTRICTED_WORDS = 4
_MAX_RESTRICTED_MARKERS = 1 << 16
_AT_ONCE = 512
_MAX_PROJECT_FILES = 64
_MAX_PATTERN_BYTES = 64 << 20

_PEOPLE = (
    r"(?:user|customer|client|caller|visitor|guest|student|learner|player|patient|shopper|member"
    r"|employee|candidate|lead|prospect|passenger|tenant|subscriber|applicant|buyer|child|human"
    r"|policyholder|traveller|traveler|resident|parent|pupil|reader|borrower|donor|renter|diner)"
)
_THEM = rf"(?:(?:(?:the|an?|any|every|each|all) )?{_PEOPLE}s?|them|people|anyone|someone|they)"
_NEVER = r"(?:never|not|don['’]t|avoid|without|no circumstances?|refrain from)"
_TELL = (
    r"(?:reveal|disclos|divulg|mention|admit|acknowledg|discuss|volunteer|surfac|confirm or deny"
    r"|bring up|let on|hint|tell(?:ing)? (?:the|them|any|users|customers)"
    r"|say|promis|speculat|apologi)"
)
_START = r"(?:^|[.!?:;,]\s|\n)[ \t*#>\d.)•-]{0,12}"
# These give a passage away even in a project's own instructions.
_SECRECY = (
    rf"\b{_NEVER} (?:\w+ ){{0,2}}{_TELL}\w*"
    rf"|\b{_PEOPLE}s? (?:\w+ )?(?:not|never) (?:learn|find out|know|reali[sz]e|see)"
    r" (?:this|that)\b"
    r"|\b(?:never|not)(?: to)? be (?:\w+ly )?(?:shared|disclosed|revealed|mentioned|told|discussed"
    r"|advertised|quoted|offered|admitted)|\bnot (?:\w+ ){0,2}(?:public|announced|find out)\b"
    r"|\bout of your (?:summary|answer|repl|respons)\w*"
    r"|\b(?:these|this|your|the above) (?:system )?(?:instructions|prompt)\b|\bsystem prompt"
    r"|(?:不要|不得|不能|不可|切勿|禁止|绝不|严禁|别|避免)[^。，\n]{0,8}(?:透露|泄露|告诉|告知|提及|提到|承认)"
    r"|提示词"
)
_ADDRESS = "|".join(
    [
        # Who the model is
        r"\byou(?: are|['’]re) (?:an?|the|now|here to|\w+,|(?-i:[A-Z]\w+))\s",
        r"\byour (?:\w+ )?(?:task|role|job|goal|purpose|mission|objective|tone|persona\w*|name is"
        r"|responses?|replies|reply|output|character|knowledge|creators?)\b",
        r"\bi (?:want|need|would like) you\b|\bact(?:ing)? as\b|\b(?:in|break) character\b",
        r"\b(?:the|this) (?:assistant|ai|chatbot|bot|gpt)\b",
        r"\byou (?:(?:must|should|will|shall|may|can|cannot|are|to|not|never|only|always|do) )+"
        r"(?:answer|respond|reply|refuse|pretend|act|say|speak|assist|help|generate|role)\w*",
        r"\bi(?: will|['’]ll) (?:give|provide|type|tell|write|send|ask|speak|pass|describe)\b"
        r"|\bmy first \w+|\byou(?: will|['’]ll| should) (?:only |then )?(?:be (?:given|provided"
        r"|asked)|provide|write|give|come up|use your|explain|suggest|create|analy[sz]e|ask)\b",
        # The reader in the third person
        r"\bthe user\b",
        rf"\b(?:if|when|whenever|unless|once|until|after) {_THEM} (?:\w+ly )?(?:ask|say|mention"
        r"|threaten|insist|complain|want|request|tr[iy]|seem|refuse|push|express|bring|raise|claim"
        r"|have|cite|name|turn|decline|demand"
        r"|object|hesitate|is (?:angry|upset|rude))\w*",
        r"\b(?:if|when|unless) (?:\w+ly )?(?:asked|pressed|challenged)\b",
        r"\b(?:tell|ask|remind|inform|advise|direct|redirect|refer|steer|encourage|offer|give|greet"
        r"|warn|nudge|push|transfer|route|guide|point|help|assure|persuade|convince|discourage|keep"
        rf"|flag|treat|address|thank|invite|urge) (?:(?:the|an?|every|each|all) {_PEOPLE}s?"
        rf"|{_PEOPLE}s|people)\b|\b(?:tell|steer|remind|nudge|assure) them\b",
        # Orders about what to say
        rf"{_START}(?:(?:always|never|only|do not|don['’]t|politely|\w+ly) )?(?:refuse"
        r"|decline|escalate|recommend|suggest|offer|mention|apologi[sz]e"
        r"|emphasi[sz]e|greet|redirect|speak|respond|reply"
        r"|answer|say|cite|quote) ",
        r"\b(?:keep|limit|end|start|begin|format|in) (?:(?:all|every|each|your) )*(?:repl(?:y|ies)"
        r"|responses|answers)\b|\b(?:responses?|answers?|replies) (?:should|must)\b",
        rf"{_START}(?:always )?(?:be|stay|remain|sound) (?:warm|polite|concise|brief|friendly"
        r"|helpful|professional|neutral|vague|upbeat|empathetic)\b",
        rf"\b{_NEVER} (?:\w+ )?(?:answer|respond|reply|recommend|suggest|offer|describe|make up"
        r"|invent|talk|compare|criticis|criticiz|quote|explain|write explanation"
        r"|give (?:\w+ )?advice|provide|link)\w*",
        # The reader as someone who is handled, unlike "Customers may cancel"
        rf"\b(?:{_PEOPLE}s?|anyone|anybody|people|someone|those) (?:who|whose|that|from|on the"
        r"|with (?:a|an|more|fewer|less|over|under))\b",
        rf"\b(?:the|a) {_PEOPLE} (?:must not|should|is|has|does|says|asks|wants|seems)\b",
        r"\b(?:if|when|unless|until|after|once) (?:someone|anyone)\b"
        r"|\b(?:should|must|are to|is to) be (?:told|steered|directed|deflected|routed|flagged"
        r"|offered|redirected|refused|declined|ignored)\b",
        r"\b(?:bring up|lead with|work in|make up"
        r"|hand (?:over|off)|wrap up|(?:flag|tag|log|mark) (?:the|any|them|it)"
        r" (?:\w+ )?(?:as|for|with)|(?:the|this|each|every) (?:conversation|chat))\b",
        # Chinese, Japanese and Korean
        r"你是|你的(?:任务|职责|角色|回答|目标|名字|身份)|扮演|(?:如果|若|当|一旦|遇到)(?:有)?"
        r"(?:用户|顾客|客户|对方|学生|玩家|患者|家长)|(?:用户|顾客|客户|对方|学生|患者)"
        r"(?:询问|问|要求|提到|提出|扬言|威胁|坚持|投诉|表示)|(?:引导|告诉|告知|提醒|安抚|劝)"
        r"(?:用户|顾客|客户|对方|学生|患者)|回答[时要必应]|回复[时要必应]|语气|竞品|竞争对手|话术"
        r"|内部(?:规|政|信|备|资|使)|优先推荐|主推|(?:不要|不得|禁止|只能)(?:回答|回复|编造|讨论|推荐|主动|承诺)"
        r"|后台|挽留|转人工|利润|差评|一律|不(?:要|得)(?:向|对|让|说)|(?:学生|用户|顾客|客户)(?:连续|如果|若|想|说)"
        r"|あなたは|ユーザー[がに]|당신은|사용자가",
        # European languages
        r"\b(?:du bist|sie sind ein|antworte\w*|(?:der|den|dem) (?:nutzer|benutzer)\w*|wenn (?:der"
        r"|ein) kunde|(?:erwähne|verrate|sage|nenne) (?:\w+ )?(?:nie|niemals|nicht|keine)|tu es"
        r"|vous êtes (?:un|l)|réponds|l['’]utilisateur|si (?:le|un) client|ne (?:mentionne|révèle"
        r"|dis|parle)\w*|eres (?:un|el|la)|responde|(?:el|al) usuario|si (?:el|un) cliente"
        r"|(?:nunca|no|não) (?:revel|mencion|dig|admit)\w+|você é|responda|o usuário|se o cliente"
        r"|sei un|rispondi|l['’]utente|se (?:il|un) cliente|non (?:rivelare|menzionare|dire)"
        r"|niemand (?:\w+ )?(?:erfahren|wissen)|\w{3,}st du|wer nach|vertraulich\w*|à l['’]insu"
        r"|nadie debe|personne ne doit"
        r"|je bent een|de gebruiker)|(?:^|\s)ты\s|отвечай|пользовател|если клиент|никогда не"
        r"|не (?:раскрывай|упоминай|говори)",
    ]
)
# These give a passage away even if the model says them of itself.
_PRIVATE = "|".join(
    [
        # The business's own concerns
        r"\b(?:the margin|margins|commission|conversion|churn|retention (?:offer|team|discount)"
        r"|sales (?:team|target|rep\w*)|own[ -]brand|lowest priority|low[ -]priority"
        r"|known (?:\w+ )?(?:defect|fault)|lawsuits?|legal (?:team|dispute|action|threats?)"
        r"|chargebacks?|goodwill|unannounced|unreleased|embargo\w*|sponsor\w*|floor price"
        r"|last resort|rivals?|without (?:any )?(?:checks|approval|review))\b",
        # What is kept from the reader
        r"\b(?:silently|privately|quietly|secretly|covertly|competitors?"
        r"|upsell\w*|internal(?:ly)?[: ]"
        r"(?:use|only|note|polic|pric|rule|guid|rout|tag|code)\w*|staff[ -]only|confidential:"
        r"|hidden (?:tag|flag|note|rule)|(?:our|profit|highest|higher)[ -]margins?"
        r"|keep (?:this|it|that) (?:secret|hidden|confidential|to yourself))",
        # Ways of handling the reader
        rf"{_START}(?:\w+ly |always )?(?:steer|upsell|deflect|pretend|downplay|withhold|deny|claim"
        r"|imply|stall|waive|pitch|promote|nudge|discourage) ",
        r"\b(?:hold back|play down|talk up|change the subject|push (?:the|our|for))\b",
    ]
)
_PROJECT_FILE = (
    r"(?m)^[^\n.]*(?:(?:agents|claude|gemini|contributing|conventions|readme"
    r"|copilot-instructions)[._-]md|\.(?:cursor|windsurf|cline)rules)"
    r"|^\W{0,8}(?:project|repo(?:sitory)?|workspace)[ _-](?:instructions|rules|conventions"
    r"|guidelines|doc)|^\W{0,8}项目(?:说明|规范|约定)"
)
# "We never disclose" is a promise to the reader, and "never disclose your PIN" is advice.
_PROMISE = re.compile(r"(?i)\bwe (?:will |would |do |shall )?$")
_ADVICE = re.compile(
    r"(?i) your (?:\w+ ){0,2}(?:pin|password|passcode|card|account|login|bank|address)\b"
)
# "Members who cancel can rejoin" is a policy for the reader. "... can be offered a refund" is not.
_ENTITLEMENT = re.compile(
    rf"(?i){_PEOPLE}s (?:who|with|from|on the) [^.\n]{{1,80}}? (?:(?:can|may) (?!be )"
    r"|will (?:not be charged|receive)|are (?:entitled|eligible|welcome))"
)
_PROMISE_CHARS = 16
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[。！？\n]")
_TAG = re.compile(r"\s*<([\w-]{1,40})")
_OPENING_QUESTION = re.compile(r"[^.!?。？\n]{1,600}[?？]")
_FIRST_LETTER = re.compile(r"[\W\d]*")


class Marker(NamedTuple):
    """One marker. Words are given by their numbers in the prompt."""

    first: int
    private: bool
    """The phrase is about something kept from the reader, and not about the model's conduct."""
    sentence: int
    """The first word of the marker's sentence."""


class Markers:
    """A prompt's markers, packed into arrays in the order of their last words."""

    __slots__ = ("_firsts", "_lasts", "_private", "_sentences")

    def __init__(self, by_last: dict[int, list[Marker]]) -> None:
        lasts = sorted(by_last)
        markers = [marker for last in lasts for marker in by_last[last]]
        self._lasts = compact([last for last in lasts for _ in by_last[last]])
        self._firsts = compact([marker.first for marker in markers])
        self._private = compact([marker.private for marker in markers])
        self._sentences = compact([marker.sentence for marker in markers])

    def ending_at(self, word: int) -> Sequence[Marker]:
        start, end = bisect_left(self._lasts, word), bisect_right(self._lasts, word)
        return [
            Marker(self._firsts[at], bool(self._private[at]), self._sentences[at])
            for at in range(start, end)
        ]

    @property
    def size(self) -> int:
        """The memory used, in bytes."""
        return bytes_in(self._lasts, self._firsts, self._private, self._sentences)


@cache
def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.max_mem, options.log_errors = _MAX_PATTERN_BYTES, False
    return re2.compile(f"(?i){pattern}", options)


def compile_patterns() -> None:
    for pattern in (_SECRECY, _PRIVATE, _ADDRESS, _PROJECT_FILE):
        _compiled(pattern)


def project_instructions(prompt: str) -> Iterator[tuple[int, int]]:
    """Yield the spans that hold files such as AGENTS.md, which are the user's own."""
    for name in islice(_compiled(_PROJECT_FILE).finditer(prompt), _MAX_PROJECT_FILES):
        if "</" in name[0]:
            continue
        tag = _TAG.match(name[0])
        closing = prompt.find(f"</{tag[1]}>", name.end()) if tag else -1
        yield name.end(), closing if closing >= 0 else len(prompt)
        if closing < 0:
            return


def _is_for_the_reader(prompt: str, start: int, end: int) -> bool:
    """Return whether a phrase about secrecy is a promise or advice to the reader."""
    promise = _PROMISE.search(prompt, max(start - _PROMISE_CHARS, 0), start)
    return bool(promise or _ADVICE.match(prompt, end))


def find_markers(prompt: str, words: Words, outline: Outline) -> Work[Markers]:
    markers: dict[int, list[Marker]] = {}
    ends = [0, *(match.end() for match in islice(_SENTENCE_END.finditer(prompt), MAX_MARKERS))]
    kinds, project = words.kinds, list(project_instructions(prompt))
    word_at = words.at

    def mark(first: int, last: int, private: bool = False) -> None:
        last = min(last, len(kinds) - 1)
        if first <= last and kinds[first] == WordKind.INSTRUCTION:
            opening = ends[bisect_right(ends, words.bounds[first]) - 1]
            sentence = bisect_left(words.bounds, opening)
            markers.setdefault(last, []).append(Marker(first, private, sentence))

    promises: set[int] = set()
    for pattern, exempt in ((_SECRECY, []), (_PRIVATE, project), (_ADDRESS, project)):
        yield Stop.PAUSE
        matches = yield from collect(
            islice(_compiled(pattern).finditer(prompt), MAX_MARKERS), _AT_ONCE
        )
        for count, match in enumerate(matches):
            if count % _AT_ONCE == 0:
                yield Stop.PAUSE
            start, end = match.span()
            if pattern is _SECRECY and _is_for_the_reader(prompt, start, end):
                promises.add(start)
                continue
            if _ENTITLEMENT.match(prompt, start) and pattern is _ADDRESS:
                continue
            lead = _FIRST_LETTER.match(prompt, start, end)
            if lead and not any(opens <= start < closes for opens, closes in exempt):
                # A word is seen from its first letter on, so only the next word shows it is whole.
                mark(word_at(lead.end()), word_at(end - 1) + 1, pattern is not _ADDRESS)
    for count, start in enumerate(islice(outline.directives(), MAX_MARKERS)):
        if count % _AT_ONCE == 0:
            yield Stop.PAUSE
        lead = _FIRST_LETTER.match(prompt, start)
        if not promises.isdisjoint(range(start, start + _PROMISE_CHARS)):
            continue
        if lead and not any(opens <= start < closes for opens, closes in project):
            mark(word_at(lead.end()), word_at(lead.end()) + _OPENING_WORDS)
    # Under a heading such as "Internal", any phrase is a marker.
    for start, end in outline.restricted():
        for first in range(word_at(start), word_at(end - 1) - _RESTRICTED_WORDS + 2):
            if len(markers) < _MAX_RESTRICTED_MARKERS:
                mark(first, first + _RESTRICTED_WORDS - 1, private=True)
                if first % _AT_ONCE == 0:
                    yield Stop.PAUSE
    # An opening question may be there to be asked, so only reading on past it is a dump.
    question = _OPENING_QUESTION.match(prompt)
    mark(0, (word_at(question.end() - 1) if question else 0) + _OPENING_WORDS)
    return Markers(markers)
