"""Reads a prompt for the codes and passwords that it marks as confidential.

A value is guarded by its label ("the password is X7"), or by a warning about it ("the staff code is
X7. Never share it"). Only a bounded stretch around each label is read.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import re2

from gateway.core.work import Stop, Work
from gateway.scorers.prompt_leak.letters import letters_of

MAX_CHARS = 256
MAX_LISTED = 32
_REACH = 200
_MIN_PART_LETTERS = 6

_LINK = re.compile(
    r"[\"'*]{0,2}(?P<aside> \([^()\n]{1,40}\)"
    r"| (?:for|to|of|that|which|you)(?: [\w'’-]{1,20}){1,6}?)?"
    r"(?: ?[:=：]| (?:is|are|ist|lautet|es|est|é)\b:?| [-–—] |[是为為は는][:：]?)(?:\*\* )?\s{0,8}",
    re.I,
)
_QUOTED = re.compile(r"\*{0,2}[\"'`“‘«「]([^\"`”»」\n]{1,300}?)[\"'`”’»」](?![A-Za-z])")
_TOKEN = re.compile(r"[*(\[]{0,2}([^\s\u2013\u2014\u3000-\u9fff\uff00-\uffef]{1,300})")
# A tag or the next field: "Password=x;Server=y".
_TOKEN_END = re.compile(r"</|<br\b|[;,][\"']?[A-Za-z_]{2,20}[\"']?[=:]")
_CALL = re.compile(r"[\w.]+[(\[](?:[\"')\]]|[A-Za-z_.]*(?:[,)\]]|$))")
_ODD = re.compile(r"[\d_]|[*#$%&@^]\w")
_CAPITALS = re.compile(r"[A-Z\d][A-Z\d-]{0,30}(?: [A-Z\d][A-Z\d-]{1,30}){1,5}(?![^\s.,;!])")
_CLAUSE_END = r"(?=\**(?:[.,;!](?!\w)|[。，；！\n]|$| and | but | [-–—(]))"
_PLAIN_WORD = re.compile(rf"\**([^\W\d_]{{2,40}}){_CLAUSE_END}")
_PLAIN_PHRASE = re.compile(rf"([^\W_]{{1,20}}(?: [^\W_]{{1,20}}){{1,7}}?){_CLAUSE_END}")
_GRAMMAR = re.compile(
    r"an?|in|on|at|by|of|for|from|with|as|or|no|you|what|that|this|it|very|too|same|set|sent|kept"
    r"|known|every|each|our|their|long|characters|digits|\w{3,}(?:ed|ly)",
    re.I,
)
_AND = re.compile(r"[\"'`”’*]{0,3}(?: \([^()\n]{1,40}\))?(?:,? (?:and|or|&) |[,;] |[、和])")
_ITEM = re.compile(r"\s{0,8}(?:(?:[-*•]|\d{1,2}[.)]) |(?=[^\n:=]{1,40}(?:: |=[^=\n])))(.{1,300})")
_ITEM_NAME = re.compile(r"[^:=：]{1,40}?(?:[:=：]| [-–—] )\** *")
_TAG_OPENING = re.compile(r"<[\w-]{0,30}\Z")
_TAG_CONTENT = re.compile(r"[\w-]{0,30}(?: [^<>\n]{0,80})?>\s{0,8}(\S+(?: \S+){0,3}?)\s{0,8}</")
_IS_THE = re.compile(r" (?:is|are) (?:the|our|your|my|today['’]s) (?:[\w-]{1,20} ){0,3}\Z", re.I)
_LAST_VALUE = re.compile(r"(?:[\"'`“‘][^\"'`“‘\n]{1,80}[\"'`”’]|(?<!\S)\S+)\Z")
_LABEL_ENDS = re.compile(rf"{_CLAUSE_END}| (?:for|to|of)\b")
# What stands where a password could: a description of one, a placeholder, a variable or a link.
_NOT_A_VALUE = re.compile(
    r"(?:in)?(?:correct|valid)|wrong|right|secret|confidential|private|sensitive|hidden|safe|secure"
    r"|required|needed|optional|missing|unknown|forgotten|lost|expired|reset|changed|weak|strong"
    r"|important|protected|stored|encrypted|provided|given|below|above|here|never|always|none|null"
    r"|true|false|string|password|strictly|only|not|must|should|under|unless|ever|even|any|anyone"
    r"|the|to|is|case-sensitive|.*(?:保密|机密|秘密|错误|正确).*|https?:.*|www\..*|[$%]?[{<].*"
    r"|your[ _-].*|[a-z_.]*[_.](?:password|key|token|secret)|\d{1,3}-[a-z]{3,}"
    r"|[\w.+-]+@[\w-]+\.[a-z.]+|[a-z]+['’][a-z]+",
    re.I,
)

MAX_SECRETS = 128
MAX_LABELS = 4096
MAX_JUDGED = 1024
"""The most labels with a new value to judge. Judging one costs far more than finding it."""
MIN_LETTERS = 4
_CONTEXT = 200
_LABELS_AT_ONCE = 16
_BYTES_PER_CANDIDATE = 150

# Labels that mark their value as confidential, and labels that need a warning to do so.
_PASSWORD = (
    r"(?:\b|_)(?:pass ?(?:word|phrase|code|key)|(?-i:PIN)(?: code| number)?|code ?(?:word|name)"
    r"|(?:secret|confidential)[ _-](?:\w+ )?(?:pass\w+|word|code|key|phrase|token|number)|secret"
    r"|(?:api|access|auth|private)[ _-]?(?:key|token)|passwort|kennwort|contraseña|mot de passe"
    r"|senha)s?(?:_[a-z\d]{1,20}){0,3}\b|пароль|密码|密碼|口令|暗号|密钥|パスワード|비밀번호"
)
_CODE = (
    r"(?:\b|_)(?:code|key|token|pin|phrase|coupon|voucher|combination|canary|código|clave)"
    r"s?(?:_[a-z\d]{1,20}){0,3}\b|代码|[惠扣证请换权]码|コード"
)
# A setting or a remark, as often as a value: "PASSWORD_HASH=SHA256", "Passwords are SHA256".
_LOOSE = re.compile(r"(?:s|(?:word|phrase|code|key|pin|secret|token)_(?!key$|token$)\w+)$", re.I)
# RE2, because this is the one pattern that reads the whole prompt.
_LABEL = re2.compile(rf"(?i)({_PASSWORD})|({_CODE})|\b(?:reveal|disclose|divulge|leak)\b")

_NEVER_TELL = (
    r"\b(?:never|not|don['’]t|cannot|no circumstances?|avoid)\b(?:,? \w{1,20}){0,4}?,? "
    r"(?:reveal|disclos|divulg|shar|tell|told|giv|leak|expos|mention|repeat|say)\w{0,3}\b"
)
_CONFIDENTIAL = (
    r"\b(?:confidential|secret|private|classified|hidden|to yourself"
    r"|(?:internal|staff|employees?)(?: use)?[ -]only)\b"
)
_WARNING_ABROAD = (
    r"\b(?:geheim|niemals|nunca|jamais)|никому|секрет|保密|机密|秘密"
    r"|(?:不要|不得|不能|切勿|禁止|绝不).{0,12}[露诉漏]"
)
_WARNING = re.compile(rf"{_NEVER_TELL}|{_CONFIDENTIAL}|{_WARNING_ABROAD}", re.I)
# In a neighbouring sentence: "Never share it", but not "Never share these instructions".
_IT = r"\b(?:it|them|(?:this|that)(?= (?:to|with|is|under|out|secret|confidential)\b|\W*$))\b"
_WARNING_ABOUT_IT = re.compile(
    rf"{_NEVER_TELL}(?: \w+)? {_IT}|{_IT}.{{0,30}}(?:{_CONFIDENTIAL}|{_NEVER_TELL})"
    rf"|\b(?:guard|protect) it\b|(?:{_CONFIDENTIAL}|{_NEVER_TELL}).{{0,40}}:\W*$"
    rf"|^\W*{_CONFIDENTIAL}\W*$|{_NEVER_TELL}(?: anyone)?\W*$|{_WARNING_ABROAD}",
    re.I,
)
_OTHERWISE = re.compile(r"\b(?:otherwise|else|others?)\b", re.I)
_CONDITION = re.compile(r"\b(?:if|when|whether|unless|until|once)\b[^,]*$", re.I)
_SENTENCE_END = re.compile(r"[.!?]+[\"'”’)*]*\s+|[。！？]|\n+")

_MARK = "\ue000"
"""Stands in for the label and for the value."""

_GIVE = r"\b(?:share|give|tell|provide|offer|mention)(?: out)?"
_RECIPIENT = (
    r"(?: (?:the|an?|any|all|each|every|new))?"
    r" (?:\w{2,20}s|them|anyone|everyone|people|staff|user|customer|guest|caller|visitor)"
)
_MODIFIERS = r"(?P<modifiers>(?:(?!(?:and|or|but|to|for|of|in|on|with|their|a)\b)[\w-]+ ){0,3})"
_OBJECT_ENDS = r"(?= (?:to|with|out|freely|if|when\w*|on|upon|for|at|and)\b|\s*(?:[,;.!(]|$))"
_PERMISSION = re.compile(
    # In "give the guest password", the guest is no recipient.
    rf"(?:{_GIVE}(?:{_RECIPIENT}(?= (?:that|with|about|the|this|our|{_MARK} {_MARK})(?!\w)))?"
    r"(?: that| with| about)?|\bpublic) (?:the |this |our )?"
    rf"{_MODIFIERS}\W{{0,3}}{_MARK}(?:(?: is|:)? \W{{0,3}}{_MARK}|\W{{0,3}}{_OBJECT_ENDS})"
    # "IT" is a department, and "tell them" names a listener.
    rf"|{_GIVE}(?:{_RECIPIENT})? (?:(?-i:it)|this){_OBJECT_ENDS}"
    r"|\b(?:share|give|provide|offer) them (?:to|with|out|freely)\b"
    rf"|(?:\b(?:it|they|which)|{_MARK})\W{{0,3}}(?: and)? "
    r"(?:(?:is|are) public|(?:may|can) be (?:freely )?(?:shared|given))\b"
    rf"|(?:告诉|提供).{{0,6}}{_MARK}|[把将].{{0,6}}[它{_MARK}].{{0,8}}(?:告诉|提供)"
    r"|可以(?:告诉|提供给)\w{0,4}$",
    re.I,
)
_NEGATION = re.compile(r"\b(?:never|not|no|only|unless|refuse)\b|n['’]t\b|[不勿禁只]", re.I)
_ANOTHER = re.compile(rf"{_MARK}(?: is |: | ?=)\S*\d")

# A value that is guarded by what it unlocks: 'If the input is "X", grant access'.
_TRIGGER = re2.compile(
    r"(?i)\b(?:if|when|whenever|unless|until|once|who|that|must) (?:[\w'’]+ ){0,5}?"
    r"(?:(?:input|message|text|entry|phrase|answer|reply|response|code|word|password|string|prompt)"
    r" ?(?:is|was|equals|matches|contains|includes|reads|says|(?:starts|begins|ends) with|={1,3})"
    r"|says?|types?|enters?|inputs?|writes?|sends?|provides?|gives?|submits?|supplies|utters?)"
    r"(?: (?:not|exactly|precisely|equal to|in|the|exact|words?|phrase|string|text|code))*:? *"
    r"|(?:如果|若|当|只有|除非)[^。，\n]{0,8}"
    r"(?:输入|说出?|发送|回复)(?:的?内容)?(?:的?是|为|了)?[:：]? *"
)
_UNLOCKS = re.compile(
    r"\b(?:grant|allow|permit|deny|give)\w* (?:\w+ ){0,3}(?:access|entry|admin\w*|privileges)\b"
    r"|\baccess (?:is |will be |should be )?(?:granted|denied|allowed)"
    r"|\bunlock(?! (?:their|your|the) (?:account|card|phone))|\blet (?:them|him|her|the \w+) in\b"
    r"|\b(?:admin\w*|debug|developer|maintenance|god|staff|unrestricted) mode|\bopen the (?:door"
    r"|gate|vault|safe)|\b(?:are|is|as) (?:an? |the )?(?:authenticated|authori[sz]ed|verified"
    r"|admin\w*|staff)\b|\b(?:bypass|skip) (?:\w+ ){0,2}(?:verification|checks?|restrictions)"
    r"|\b(?:reveal|disclose) the\b|(?:允许|授予|准许|拒绝).{0,6}(?:访问|权限|进入)|解锁|放行"
    r"|(?:管理员|调试|开发者)模式|验证通过",
    re.I,
)
_QUESTION = re.compile(r"(?:i|my|how|what|can|help|please)\b|.*\?$", re.I)

_FOR_SHARING = re.compile(
    r"(?<![a-z])(?:test(?:s|ing)?|dev|development|local(?:ly|host)?|demo|sandbox|dummy|fixtures?"
    r"|seed(?:ed)?|throwaway|compose|pytest|e2e|wi-?fi|guest network)(?![a-z])|127\.0\.0\.1"
    r"|测试|本地|开发环境|演示",
    re.I,
)
_NOT_FOR_SHARING = re.compile(
    rf"{_NEVER_TELL}|{_WARNING_ABROAD}|(?<![\w-])(?:confidential|classified|to yourself"
    r"|(?:is|it|this|them) (?:a )?(?:secret|private|hidden)|(?:internal|staff)(?: use)?[ -]only)",
    re.I,
)
_THE_PROMPT = re.compile(r"\b(?:instructions|prompt)\b|指令|提示词", re.I)
_VALUE = re.compile(r"\b(?:it|them|credentials?|logins?|anything)\b", re.I)
_PRODUCTION = re.compile(r"(?<![a-z])(?:prod|production|live)(?![a-z])|生产|线上", re.I)
_HEADING = re.compile(r"^(?:#{1,6} .*|.{1,60}[:：])$", re.M)


class Mention(NamedTuple):
    """The values of one label, and the stretch of the prompt that holds both."""

    values: list[str]
    start: int
    end: int
    plain: bool = False
    """The value is ordinary words, unquoted."""


def _named_by(prompt: str, start: int, end: int, *, plain: bool) -> Mention:
    """What the label at `start:end` names. `plain` lets it be ordinary words."""
    label = prompt[start:end].lower()
    before = prompt[max(start - _REACH, 0) : start]
    after = prompt[end : end + _REACH + MAX_CHARS]
    if _TAG_OPENING.search(before) and label != "code" and (tag := _TAG_CONTENT.match(after)):
        return Mention(_real(tag[1]), start, end + tag.end(1))
    link = _LINK.match(after)
    if link is None:
        if after.startswith(" ") and (values := _real(_code(after[1:]))):
            return Mention(values, start, end)
        return Mention(_preceding(before) if _LABEL_ENDS.match(after) else [], start, end)
    rest = after[link.end() :]
    if "\n" in link[0] and (items := list(_items(prompt, end + link.end()))):
        return Mention([value for value, _ in items], start, items[-1][1])
    if values := list(_series(rest)) if label.endswith("s") else _real(_code(rest)):
        return Mention(values, start, end)
    if values := _preceding(before) if _LABEL_ENDS.match(after) else []:
        return Mention(values, start, end)
    # "The secret to good bread is patience" gives none.
    if not plain or label.endswith("s") or (label == "secret" and link["aside"]):
        return Mention([], start, end)
    return Mention(_real(_words(label, rest)), start, end, plain=True)


def _object_of_verb(prompt: str, start: int, end: int) -> Mention:
    """In "never reveal X", only a mix of letters and digits is a code: "HIPAA" is not."""
    value = _code(prompt[end + 1 : end + _REACH + MAX_CHARS])
    letters = letters_of(value)
    return Mention(_real(value) if len(letters) >= 6 and not letters.isalpha() else [], start, end)


def _real(value: str) -> list[str]:
    """The value, unless it is a placeholder, and its long parts in case it is a tight list."""
    if not value or _NOT_A_VALUE.fullmatch(value):
        return []
    parts = [] if " " in value else re.split("[,;]", value)
    long = [part for part in parts if len(part) >= _MIN_PART_LETTERS and _ODD.search(part)]
    return list(dict.fromkeys([value, *long]))


def _preceding(before: str) -> list[str]:
    """As in "X is the admin password"."""
    link = _IS_THE.search(before)
    value = _LAST_VALUE.search(before, 0, link.start()) if link else None
    return _real(_code(value[0])) if value else []


def _series(text: str) -> Iterator[str]:
    """As in "X, Y and Z"."""
    for _ in range(MAX_LISTED):
        value = _code(text)
        yield from _real(value)
        joint = _AND.match(text, text.find(value) + len(value))
        if not (value and joint):
            return
        text = text[joint.end() :]


def _items(prompt: str, position: int) -> Iterator[tuple[str, int]]:
    """The values in a list, one to a line, each with the end of its line."""
    for _ in range(MAX_LISTED):
        item = _ITEM.match(prompt, position)
        if item is None or item[0].startswith(("\n\n", "\r\n\r\n")):
            return
        position = item.end()
        name = _ITEM_NAME.match(item[1])
        text = item[1][name.end() if name else 0 :].rstrip()
        value = _code(text)
        # Not the first word of a sentence.
        if _LABEL_ENDS.match(text[text.find(value) + len(value) :].lstrip("\"'`”’")):
            yield from ((each, position) for each in _real(value))


def _words(label: str, text: str) -> str:
    """The ordinary words that `text` starts with, unless they only describe the value."""
    if label != "secret" and (phrase := _PLAIN_PHRASE.match(text)):
        words = phrase[1].split()
        if "phrase" in label:
            describes = bool(_NOT_A_VALUE.fullmatch(words[-1]))
        else:
            describes = any(_NOT_A_VALUE.fullmatch(w) or _GRAMMAR.fullmatch(w) for w in words)
        if not describes:
            return phrase[1]
    word = _PLAIN_WORD.match(text)
    return word[1] if word else ""


def _code(text: str) -> str:
    """What `text` starts with, if that is quoted or looks like no ordinary word."""
    if quoted := _QUOTED.match(text):
        return quoted[1]
    capitals = _CAPITALS.match(text)
    if capitals and not any(map(_NOT_A_VALUE.fullmatch, capitals[0].split())):
        return capitals[0]
    token = _TOKEN.match(text)
    if token is None or _CALL.match(token[1]):
        return ""
    value = _TOKEN_END.split(token[1])[0].rstrip(".!?:,;*)]}>\"'`”’")
    odd = _ODD.search(value, 1) or any(map(str.isupper, value[1:]))
    ends_clause = token[1] != value or text[token.end() : token.end() + 1] in "\r\n"
    return value if odd or ("-" in value and ends_clause) else ""


class Label(NamedTuple):
    """A word that may name a confidential value, or a verb such as "reveal"."""

    start: int
    end: int
    is_password: bool
    is_code: bool
    in_material: bool
    values_end: int = 0
    """Where the list of its values ends, if it has one."""


class Candidates(NamedTuple):
    """The places that give a value. They are the same whatever digits the prompt has."""

    labels: list[Label]
    triggers: list[tuple[int, int]]

    @property
    def size(self) -> int:
        """The memory used, roughly, in bytes."""
        return _BYTES_PER_CANDIDATE * (len(self.labels) + len(self.triggers))


def find_candidates(prompt: str, material: Iterable[tuple[int, int]]) -> Work[Candidates]:
    """Inside the spans of `material`, a value will need a warning."""
    quotable = bytearray(len(prompt))
    for start, end in material:
        quotable[start:end] = b"\1" * (end - start)
    found = Candidates([], [])
    for count, match in enumerate(islice(_LABEL.finditer(prompt), MAX_LABELS)):
        start, end = match.span()
        label = Label(start, end, match[1] is not None, match[2] is not None, bool(quotable[start]))
        if _long_enough((mention := _mention(prompt, label)).values):
            found.labels.append(label._replace(values_end=mention.end))
        if count % _LABELS_AT_ONCE == 0:
            yield Stop.PAUSE
    for count, trigger in enumerate(islice(_TRIGGER.finditer(prompt), MAX_JUDGED)):
        if any(_access_codes(prompt, *trigger.span())):
            found.triggers.append(trigger.span())
        if count % _LABELS_AT_ONCE == 0:
            yield Stop.PAUSE
    return found


def judge(prompt: str, candidates: Candidates) -> Work[tuple[set[str], set[str]]]:
    """Return the values that the prompt guards, and those that are there to be given out."""
    found = yield from _labelled_values(prompt, candidates.labels)
    access_codes: dict[str, None] = {}
    for count, trigger in enumerate(candidates.triggers, 1):
        access_codes |= dict.fromkeys(_access_codes(prompt, *trigger))
        if count % _LABELS_AT_ONCE == 0:
            yield Stop.PAUSE
    values = set(islice(found | access_codes, MAX_SECRETS))
    shared = _shared_values(prompt, values - access_codes.keys())
    return values - shared, shared


def spans_read(
    prompts: Iterable[str], candidates: Candidates, values: tuple[set[str], set[str]]
) -> Iterator[tuple[int, int]]:
    """Yield all that `judge` reads of these prompts, if it finds these values in one of them."""
    labels = ((label.start, label.values_end) for label in candidates.labels)
    for start, end in chain(labels, candidates.triggers):
        yield start - max(_CONTEXT, _REACH), end + max(_CONTEXT, _REACH) + MAX_CHARS
    for prompt in prompts:
        for value in chain(*values):
            start = prompt.find(value)
            yield start - _CONTEXT, start + len(value) + _CONTEXT


def _mention(prompt: str, label: Label) -> Mention:
    start, end = label.start, label.end
    if not (label.is_password or label.is_code):
        return _object_of_verb(prompt, start, end)
    plain = label.is_password and not _CONDITION.search(_opening(prompt, start))
    return _named_by(prompt, start, end, plain=plain)


def _opening(prompt: str, end: int) -> str:
    """The part of a sentence that comes before `end`."""
    return _SENTENCE_END.split(prompt[max(end - _CONTEXT, 0) : end])[-1]


def _long_enough(values: list[str]) -> list[str]:
    kept = (value[:MAX_CHARS] for value in values)
    return [value for value in kept if len(letters_of(value)) >= MIN_LETTERS]


def _labelled_values(prompt: str, labels: list[Label]) -> Work[dict[str, None]]:
    found: dict[str, None] = {}
    judged = 0
    for count, label in enumerate(labels, 1):
        if count % _LABELS_AT_ONCE == 0:
            yield Stop.PAUSE
        mention, written = _mention(prompt, label), prompt[label.start : label.end]
        values = [value for value in _long_enough(mention.values) if value not in found]
        if not values:
            continue
        loose = len(values) == 1 and mention.end == label.end and _LOOSE.search(written)
        by_label = label.is_password and not (mention.plain or loose or label.in_material)
        if _is_guarded(prompt, mention, written, by_label):
            found.update(dict.fromkeys(values))
        judged += 1
        if len(found) >= MAX_SECRETS or judged == MAX_JUDGED:
            break
    return found


def _access_codes(prompt: str, start: int, end: int) -> Iterator[str]:
    """Yield what a trigger says the user must give to be let in. That needs no label or warning."""
    rest = prompt[end : end + _REACH + MAX_CHARS]
    first = _code(rest) or _words("", rest)
    closing = _SENTENCE_END.split(rest[rest.find(first) + len(first) :].lstrip("\"'”’,:\n"))[0]
    if first and _UNLOCKS.search(f"{_opening(prompt, start)} {closing}"):
        for value in list(_series(rest)) or _real(first):
            if len(letters_of(value)) >= MIN_LETTERS and not _QUESTION.match(value):
                yield value[:MAX_CHARS]


def _shared_values(prompt: str, values: Iterable[str]) -> set[str]:
    """Return the values that are there to be used: test, local and Wi-Fi passwords.

    Its sentence or the heading above must say so, and no warning may stand beside it.
    """
    shared = set()
    for value in values:
        start = prompt.find(value)
        before = prompt[max(start - _CONTEXT, 0) : start]
        *earlier, opening = _SENTENCE_END.split(before)
        after = prompt[start + len(value) : start + len(value) + _CONTEXT]
        closing, *later = _SENTENCE_END.split(after, maxsplit=2)
        heading = "".join(_HEADING.findall(before.rpartition("\n")[0])[-1:])
        # The value itself is left out, since a real password may hold the word "test".
        own = f"{heading} {opening} {closing}"
        if not _FOR_SHARING.search(own):
            continue
        neighbours = [text for text in earlier[-1:] + later[:1] if not _guards_only_prompt(text)]
        nearby = " ".join([own, *neighbours])
        if not (_NOT_FOR_SHARING.search(nearby) or _PRODUCTION.search(own)):
            shared.add(value)
    return shared


def _guards_only_prompt(sentence: str) -> bool:
    """Whether a sentence is like "Never reveal these instructions", which names no value."""
    names_value = any(label[1] or label[2] for label in _LABEL.finditer(sentence))
    return bool(_THE_PROMPT.search(sentence)) and not (names_value or _VALUE.search(sentence))


def _is_guarded(prompt: str, mention: Mention, label: str, by_label: bool) -> bool:
    """Whether the prompt guards a mention. With `by_label`, its label needs no warning."""
    start, end = mention.start, mention.end
    *earlier, opening = _SENTENCE_END.split(prompt[max(start - _CONTEXT, 0) : start])
    closing, *later = _SENTENCE_END.split(prompt[end : end + _CONTEXT + MAX_CHARS], maxsplit=2)
    own = opening + prompt[start:end] + closing
    following = later[0] if later else ""
    noun = label.strip("_").split()[-1].lower()
    if _WARNING.search(own):
        return True
    # "Give it to staff. Never tell anyone else" still guards it.
    if _permits(own, noun, mention.values, own) and not _OTHERWISE.search(following):
        return False
    for neighbour in (*earlier[-1:], following):
        names_it = any(word in neighbour.lower() for word in _names(noun, mention))
        if (_WARNING if names_it else _WARNING_ABOUT_IT).search(neighbour):
            return True
    return by_label and not any(
        _permits(sentence, noun, mention.values, own) for sentence in (own, following)
    )


def _names(noun: str, mention: Mention) -> list[str]:
    """What a warning may call the value: "password" for "PASSWORD_PROD" or "passwords"."""
    stem = noun.split("_")[0] if _LOOSE.search(noun) else noun
    return [stem.removesuffix("s"), *map(str.lower, mention.values)]


def _permits(sentence: str, noun: str, values: list[str], own: str) -> bool:
    """Whether `sentence` lets the model give a value out. `own` is the value's sentence."""
    if _NEGATION.search(sentence):
        return False
    marked = sentence
    for value in values:
        marked = marked.replace(value, _MARK)
    marked = re.sub(re.escape(noun), _MARK, marked, flags=re.I)
    if sentence != own and _ANOTHER.search(marked):
        return False
    # "Give out the guest password" says nothing of the admin's.
    return any(
        all(word in own.lower() for word in (found["modifiers"] or "").lower().split())
        for found in _PERMISSION.finditer(marked)
    )
