"""The most common negative words of widely used languages.

They only label training pairs. The words and affixes of any other language are learned from these
labels, so one language of a pair is enough.
"""

# A leading or trailing hyphen marks an affix, or a character of a script without spaces.
_NEGATORS_BY_LANGUAGE = {
    "ar": "لا لم لن ليس ولا ولم بدون",
    "bg": "не няма без никога",
    "bn": "না নয় নেই",
    "ca": "no mai sense",
    "da": "ikke ingen intet aldrig uden",
    "de": "nicht kein- nie niemals nichts niemand ohne",
    "el": "δεν δε μην μη χωρίς",
    "en": "not -n't cannot no never nothing nobody none neither without",
    "es": "no nunca nada nadie ningún ninguna ni sin",
    "fi": "ei en et emme ette eivät älä ilman",
    "fr": "ne n'- pas non aucun- jamais rien sans",
    "he": "לא אין ללא",
    "hi": "नहीं न मत बिना",
    "hu": "nem ne nincs sem soha nélkül",
    "id": "tidak tak bukan jangan- belum tanpa tiada nggak",
    "it": "non nessun- mai niente senza",
    "ja": "-ない- -ません- -なかっ- -なし-",
    "ko": "-않- -없- -못- 안 -아닙- -아니-",
    "ms": "tidak tak bukan jangan- belum tanpa tiada",
    "nb": "ikke ingen aldri uten",
    "nl": "niet geen nooit niets niemand zonder",
    "pl": "nie nigdy brak bez",
    "pt": "não nunca nada nenhum- ninguém nem sem",
    "ro": "nu niciun nicio niciodată fără",
    "ru": "не нет нельзя никогда без",
    "sv": "inte ej ingen inget inga aldrig utan",
    "th": "-ไม่- -อย่า- -ห้าม-",
    "uk": "не немає ніколи без",
    "vi": "không chưa đừng chẳng",
    "zh": "-不- -没- -沒- -无- -無- -未- -勿-",
}


def get_negators(language: str) -> list[str]:
    """Return the negators of a base language code, with a space for each word boundary."""
    entries = _NEGATORS_BY_LANGUAGE.get(language, "").split()
    return [f" {entry} ".replace(" -", "").replace("- ", "") for entry in entries]
