"""What a Romance noun's ending tells of its gender. Endings that go with both are left out."""

import re
from typing import NamedTuple

from khumbu.text.numbers.spellout import Ambiguous

MASCULINE, FEMININE = "masculine", "feminine"


class Genders(NamedTuple):
    masculine_words: str  # common nouns whose endings mislead, or tell nothing
    feminine_words: str
    masculine: str  # a pattern for the end of a singular
    feminine: str
    no_nouns: str  # common words that follow a number without being counted by it
    labels: str  # words before a number that only names something

    def of(self, word: str, before: str, is_plural: bool) -> str:
        """Empty if the number does not count the word."""
        if word in self.no_nouns.split() or before in self.labels.split() or (is_plural and word[-1] not in "sx"):
            return ""
        singulars = (word[:-1], word[:-2]) if is_plural else (word,)
        for gender, words in ((MASCULINE, self.masculine_words), (FEMININE, self.feminine_words)):
            if not set(singulars).isdisjoint(words.split()):
                return gender
        for singular in singulars:
            for gender, ending in ((MASCULINE, self.masculine), (FEMININE, self.feminine)):
                if re.search(f"(?:{ending})$", singular):
                    return gender
        raise Ambiguous


GENDERS = {
    "es": Genders(
        "día mapa planeta cometa hombre nombre coche paquete billete país cliente pie nivel canal hotel árbol botón",
        "mano foto moto radio mujer noche clase calle parte llave flor labor cama forma rama firma norma",
        "o|aje|or|(?:ble|gra|te|dio|cli|que|poe)ma",
        "(?<!m)(?<!ist)a|[cs]i[oó]n|[dt]ad|tud|umbre",
        """a al ahora antes como con cuando de del desde después durante e el en entre es era está fue hasta la las
        los luego más menos ni no nuevamente o otra para pero por porque que se seguido si sin sobre son también u y
        ya""",
        "el del al número tecla opción capítulo página artículo línea canal nivel pulse presione marque oprima",
    ),
    "pt": Genders(
        "dia mapa planeta cometa homem homen nome pacote país cliente filme coração",
        "mão foto moto tribo mulher noite parte chave flor cor dor cama forma",
        "(?<!ã)o|or|(?:ble|gra|te|dio|cli|que|poe)ma",
        "(?<!m)(?<!ist)a|[çs](?:ão|õe)|dade|age[mn]",
        """a à agora antes ao as até com como da das de depois desde do dos durante e é em entre era está foi mais mas
        menos na não no o os ou para pela pelo por porque quando que são se sem sobre também""",
        "o do ao no número tecla opção capítulo página artigo linha canal nível pressione disque digite",
    ),
    "fr": Genders(
        "jour an mois homme nom livre euro point mot numéro silence",
        "page image plage cage nage eau peau main fin forêt femme place chambre ligne nuit",
        "age|ment|eau|ier|isme|oir|al|el|et|in",
        "[st]ion|[a-z]{4}ité|ette|[ae]nce|ure|ise|ière|elle|ade|[^a]ine",
        """à a après au aux avant avec dans de des du en entre est et était jusqu la le les lorsque mais maintenant ne
        ou par plus pour puis que qui sans si sont suivi sur""",
        "le du au numéro touche option chapitre page article ligne canal niveau tapez faites composez sur",
    ),
    # Before a vowel, or z and its like, the word for 1 has further forms.
    "it": Genders(
        "nome paese mese pianeta",
        "mano foto moto radio notte parte",
        "^(?!s[^aeiou]|z|gn|ps|x|y|auto$).*(?:o|ore|(?:ble|gram|te)ma)",
        "^[^aeiou].*(?:(?<!m)(?<!ist)a|[sz]ione|tà)",
        """a adesso al alla che con da dal del della di dopo e è ed era fra il in la le ma nel non o oppure per più
        poi prima quando se seguito senza sono su tra""",
        "il del al numero tasto opzione capitolo pagina articolo linea canale livello premi premere premete digitare",
    ),
}
