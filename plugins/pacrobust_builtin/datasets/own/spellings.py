"""Labels that are text: one class in several spellings, and the spellings of no class."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal

import pacrobust as pr
from pacrobust_builtin.datasets.files.messages import log, some
from pacrobust_builtin.datasets.own.walking import normalized

# As pandas, R, spreadsheets and databases write a missing value.
_MISSING = frozenset(
    {"", "NA", "N/A", "n/a", "<NA>", "#N/A", "#NA", "NaN", "nan", "NAN", "-nan", "NaT", "\\N"}
    | {"NULL", "Null", "null", "#NULL!", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"}
)
# These are also real classes: the syllable na, no defect, a minus sign.
_DOUBTFUL = frozenset(
    {"na", "n.a.", "none", "nil", "missing", "unknown", "undefined", "unlabeled", "unlabelled"}
    | {"?", "-", "--", "."}
)
_QUOTED = re.compile("b?'(.*)'|b?\"(.*)\"|\u2018(.*)\u2019|\u201c(.*)\u201d")
_FLOAT = re.compile(r"[-+]?\d{1,18}(\.\d*([eE][-+]?\d{1,2})?|[eE][-+]\d{1,2})", re.ASCII)


def cleaned(label: str) -> str:
    """Remove the spaces and quotes around a label, and write a whole float as an integer."""
    text = normalized(label).strip().strip("\u200b\ufeff")
    if quoted := _QUOTED.fullmatch(text):
        return cleaned(quoted[quoted.lastindex or 0]) or text
    if text.isdecimal():  # also in another script, or full-width
        return "".join(str(int(digit)) for digit in text)
    if _FLOAT.fullmatch(text):
        number = Decimal(text)
        return str(int(number)) if number == number.to_integral_value() else text
    return text


def is_number(label: str) -> bool:
    """Say whether a label is a whole number, written plainly. "007" is a name."""
    return label.isdecimal() and len(label) < 19 and str(int(label)) == label


def refuse_missing(labels: Sequence[str], stated: Collection[str], source: object) -> None:
    """Refuse what stands for a missing value, unless it is stated to be a class."""
    counts = Counter(labels)
    doubtful = {label for label in counts if label.casefold() in _DOUBTFUL}
    among_numbers = all(map(is_number, counts.keys() - _MISSING - doubtful))
    missing = (counts.keys() & _MISSING | (doubtful if among_numbers else set())) - set(stated)
    if missing:
        raise pr.InputError(
            f"In {source}, the label {some(map(repr, sorted(missing)))} stands for a missing value "
            f"({sum(counts[label] for label in missing):,} of {len(labels):,} images). Label or "
            "remove those images. If it is a class, list all the classes in the option `classes`."
        )


def warn_of_doubtful(classes: Sequence[str], source: object) -> None:
    """Warn of classes that may be missing values, or one class in two spellings."""
    unlabelled = _DOUBTFUL | ({"-1"} if len(classes) > 2 else set())
    if found := [name for name in classes if name in _MISSING or name.casefold() in unlabelled]:
        log.warning(
            "%s has the class %s. If that marks a missing label, remove those images.",
            *(source, some(map(repr, found))),
        )
    texts = [name for name in classes if not name.lstrip("-").isdecimal() and name not in found]
    if 0 < 2 * len(texts) < len(classes):
        log.warning("The classes of %s are numbers, except %s.", source, some(map(repr, texts)))
    alike = defaultdict(list)
    for name in classes:
        alike[loosely(name) if len(name) > 1 or name.isdigit() else name].append(name)
    if twins := [" and ".join(map(repr, names)) for names in alike.values() if len(names) > 1]:
        log.warning(
            "In %s, %s are different classes. If they are the same, spell them alike.",
            *(source, some(twins)),
        )


def loosely(name: str) -> str:
    """Return a name without its letter case, its separators and a number's leading zeros."""
    text = cleaned(name).casefold()
    return (
        text.lstrip("0") or "0" if text.isdecimal() else re.sub(r"(?<=\w)[-_\s]+(?=\w)", " ", text)
    )
