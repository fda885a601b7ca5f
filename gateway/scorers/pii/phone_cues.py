"""How strongly the words around a figure say that it is a phone number."""

import re
from enum import IntEnum

from gateway.scorers.patterns.pattern import Candidate
from gateway.scorers.pii.context import last_words, preceding, words

LABEL = r"(?: ?\(| ?- ?| )(?i:mobile|cell|fax|office|home|work|landline)\b"
"""Right context: the kind of line, as a signature or an address book gives it."""

_NAMES = words(
    "phone phones telephone tel ph mobile mob cell cellphone fax whatsapp landline hotline msisdn"
    " telefon telefonnummer rufnummer handy handynummer telefono teléfono móvil celular cellulare"
    " téléphone tél telefone telemóvel telefoon telefoonnummer телефон телефону тел هاتف"
)
_VERBS = words(
    "call calls called calling callback dial dialed dialled ring sms text texted contact contacted"
    " reach reached reachable llame llama llámame llamar appelez appeler joindre anrufen"
    " erreichbar erreichen ligue chiama chiamami звоните позвоните"
)
_TOPICS = words("answer answering message messages voicemail missed helpline desk office")
_UNSPACED_NAME = re.compile(
    r"(?:电话|電話|手机|手機|致电|拨打|联系方式|携帯|連絡先|전화|휴대폰|연락처|โทร)\D{0,10}\Z"
)
_SOMEONES_NUMBER = re.compile(
    r"(?i)\b(?:my|your|his|her|our|their) (?:new |direct |home |work )?number(?: is)?\W{1,4}\Z"
)
_LABELLED = re.compile(LABEL)
# "Call 3 times, paying 1 234 567": a cue does not reach into the next sentence.
_SENTENCE_END = re.compile(r".*[a-z]{4}[.!] (?=[A-Z])", re.DOTALL)


class Cue(IntEnum):
    NONE = 0
    PLACE = 1
    """The "at" or "on" that introduces a number."""
    TOPIC = 2
    """Talk of calls or messages."""
    VERB = 3
    NAME = 4


def labelled(candidate: Candidate) -> bool:
    return _LABELLED.fullmatch(candidate.after) is not None


def cue(candidate: Candidate) -> Cue:
    before = preceding(candidate)
    if _UNSPACED_NAME.search(before[-16:]) or _SOMEONES_NUMBER.search(before[-32:]):
        return Cue.NAME
    if ended := _SENTENCE_END.match(before):
        before = before[ended.end() :]
    recent = last_words(before, 8)
    if not _NAMES.isdisjoint(recent[-4:]):
        return Cue.NAME
    if not _VERBS.isdisjoint(recent[-4:]) or not _NAMES.isdisjoint(recent[-6:]):
        return Cue.VERB
    introduced = before.endswith((" at ", " on "))
    if labelled(candidate) or not _TOPICS.isdisjoint(recent[-4:]):
        return Cue.TOPIC
    if introduced and not (_VERBS.isdisjoint(recent) and _NAMES.isdisjoint(recent)):
        return Cue.TOPIC
    return Cue.PLACE if introduced else Cue.NONE
