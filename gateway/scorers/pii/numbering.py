"""What the world's numbering plans say of a number, by way of `phonenumbers`.

Most replies hold no phone number, so the library is imported when the first candidate needs it.
"""

from enum import IntEnum

# Countries whose national numbers start with 0, by calling code. The roomiest plans come first.
_TRUNK_ZERO = (49, 44, 33, 91, 81, 61, 31, 82, 86, 62, 41, 32, 46, 27, 90, 234)
_MOST_CODE_DIGITS = 3


class Fit(IntEnum):
    NONE = 0
    LENGTH = 1
    """The country has numbers of this length."""
    ASSIGNED = 2
    """It also lies in a range that is in use."""


def fit_in(country: int, national: str) -> Fit:
    import phonenumbers

    if not national.strip("0"):
        return Fit.NONE
    # Italy's numbers keep their leading zero. Elsewhere it is a trunk prefix, which int() drops.
    keeps_zero = country == 39 and national[0] == "0"
    number = phonenumbers.PhoneNumber(country, int(national), italian_leading_zero=keeps_zero)
    length = phonenumbers.is_possible_number_with_reason(number)
    if length != phonenumbers.ValidationResult.IS_POSSIBLE:
        return Fit.NONE
    return Fit.ASSIGNED if phonenumbers.is_valid_number(number) else Fit.LENGTH


def international_fit(digits: str) -> Fit:
    """`digits` start with a country's calling code."""
    import phonenumbers

    for size in range(1, _MOST_CODE_DIGITS + 1):
        if (country := int(digits[:size])) in phonenumbers.COUNTRY_CODE_TO_REGION_CODE:
            return fit_in(country, digits[size:])
    return Fit.NONE


def assigned_after_trunk_zero(digits: str) -> bool:
    return any(fit_in(country, digits) is Fit.ASSIGNED for country in _TRUNK_ZERO)
