"""What a field's name says about its value."""

import re
from collections.abc import Sequence
from functools import lru_cache

from gateway.scorers.pii.context import words

NAME, NAME_PART, ADDRESS_PART, BIRTH_PART = "name", "name part", "address part", "birth part"
"""Kinds of field that depend on their neighbours. Every other kind is a category."""
ROLE = "role"
"""A field such as `customer`, which may hold a name, an id or a company."""
HUMAN = "human"
"""A field such as `patient`, which holds a name, an id or a line of dialogue."""

_WORD = re.compile(r"[A-Z]?[a-zß-ÿ]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_ROLES = words(
    "customer client patient employee person applicant candidate recipient sender contact student"
    " guest passenger traveler traveller member tenant owner holder cardholder accountholder buyer"
    " beneficiary payee payer insured policyholder borrower spouse guardian parent mother father"
    " child kin doctor physician driver manager supervisor author assignee reporter attendee user"
    " witness signer signature attn people staff subscriber claimant participant"
)
_HUMANS = words(
    "patient employee person applicant candidate contact student guest passenger holder cardholder"
    " accountholder beneficiary policyholder spouse guardian mother father kin physician witness"
)
_OF_PEOPLE = _ROLES - {"parent", "child", "driver", "user"} | words(
    "first last middle given family full maiden legal preferred nick birth sur fore f l billing"
    " shipping my your"
)
_NAMES = words(
    "firstname lastname fullname surname forename middlename givenname familyname fname lname"
    " nickname vorname nachname prénom prenom apellido apellidos cognome 姓名"
)
_ADDRESSES = words(
    "address addr street streetaddress postcode zip zipcode postalcode residence adresse anschrift"
    " straße strasse plz dirección direccion indirizzo 地址 住址"
)
_NOT_POSTAL = words(
    "ip ipv email mail e mac web server host wallet contract memory base remote local bind listen"
    " network url proxy virtual physical_memory token return start end source destination node"
)
_BIRTHS = words(
    "dob birthdate birthday dateofbirth born geburtsdatum naissance nacimiento 出生日期 生日"
)
_FILLERS = words("number no num nr id code line s")
_PARTS = {
    NAME_PART: words("first last middle given family"),
    ADDRESS_PART: words("city town state county province region country line apt suite unit house"),
    BIRTH_PART: words("year month day date"),
}
_PERSONAL = _ROLES - words("parent child driver author owner assignee reporter") | words(
    "email phone mobile tel telephone ssn age gender sex dob birth birthday birthdate born passport"
    " salary nationality occupation surname department address diagnosis mrn iban"
)
_GOODS = words("sku price product stock brand ingredient")
_THINGS = _GOODS | words(
    "item quantity qty version parameter argument input schema"
    " function tool model package dependencie image metadata step use run kind category company"
    " organization vendor supplier store restaurant file path size population project"
)


def _words(label: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(label)]


def _singular(word: str) -> str:
    return "address" if word.startswith("address") else word.removesuffix("s")


@lru_cache(maxsize=2048)
def kind_of(label: str) -> str | None:
    """The kind of a field, from the last words of its name. None if it is not about a person."""
    said = _words(label)
    core = [word for word in said if word not in _FILLERS] or said
    if not core:
        return None
    before, last = ["", *core][-2:]
    numbered = said[-1] in _FILLERS - {"line", "s"}
    if last in _BIRTHS or core[-3:] in (["date", "of", "birth"], ["d", "o", "b"]):
        return "date_of_birth"
    if (before, last) in (("birth", "date"), ("birth", "day"), ("born", "on")):
        return "date_of_birth"
    if last in ("passport", "passeport", "pasaporte", "reisepass", "passportnumber"):
        return "passport"
    if last in ("routing", "aba", "bsb", "bban", "kontonummer", "accountnumber", "sortcode"):
        return "bank_account"
    if last in ("account", "acct") and said[-1] != "id":
        banked = before in ("bank", "checking", "savings")
        return "bank_account" if banked or (numbered and before != "aws") else None
    if said[-2:] == ["sort", "code"]:
        return "bank_account"
    if said[-1] == "id":
        return None
    if _singular(last) in _ADDRESSES or last == "postal" or (before, last) == ("ship", "to"):
        return None if before in _NOT_POSTAL else "address"
    if last in _NAMES or (_singular(last) == "name" and before in _OF_PEOPLE):
        return "person"
    if (core[-3:-1] == ["name", "of"] and last in _ROLES) or core[:2] == ["name", "on"]:
        return "person"
    if last in ("name", "names", "nom", "nombre") and before in ("", "display", "user", "real"):
        return NAME
    if not numbered and (_singular(last) in _ROLES or core in (["from"], ["to"]) or last == "by"):
        return HUMAN if _singular(last) in _HUMANS else ROLE
    if before in ("billing", "shipping", "home", "address") and last in _PARTS[ADDRESS_PART]:
        return "address"
    return next((kind for kind, parts in _PARTS.items() if last in parts and not before), None)


def about_person(labels: Sequence[str], familiar: bool) -> bool | None:
    """Whether a `name` among these fields, nearest first, is a person's. None if they do not say.

    Only the fields of goods count against a `familiar` name, one that many people have.
    """
    said = [{_singular(word) for word in _words(label)} - {"id"} for label in labels]
    personal = [
        bool(each & _PERSONAL) and not each & (_THINGS | _NOT_POSTAL - {"email", "mail", "e"})
        for each in said
    ]
    if familiar:
        return any(personal) or not any(each & _GOODS for each in said)
    telling = (yes for yes, each in zip(personal, said, strict=True) if yes or each & _THINGS)
    return next(telling, None)


WHOLE_OF = {
    NAME_PART: ("person", (NAME, "person", ROLE, HUMAN)),
    ADDRESS_PART: ("address", ("address",)),
    BIRTH_PART: ("date_of_birth", ("date_of_birth",)),
}
"""For each kind of part: its category, and the kinds of field that it has to stand near."""
