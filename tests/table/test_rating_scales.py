import numpy as np
import pytest

from covey.io.options import TableOptions
from covey.table.inference.rating_scales import is_nonresponse, sort_rating_scale
from covey.table.load import load_table
from covey.utils.diagnostics import DiagnosticCode
from tests.surveys import AGREEMENT

# For each language: agreement, importance, frequency, satisfaction and likelihood.
SCALES = """
Strongly disagree|Disagree|Somewhat disagree|Neither agree nor disagree|Slightly agree|Agree|Strongly Agree
Not at all important|Slightly important|Neutral|Moderately important|Very important|Extremely important
Never|Almost never|Rarely|Sometimes|About half the time|Often|Very often|Almost always|Always
Extremely dissatisfied|Not very satisfied|Neither satisfied nor dissatisfied|Fairly satisfied|Very satisfied
Not at all likely|Not so likely|Somewhat likely|Very likely|Extremely likely
Stimme überhaupt nicht zu|Stimme eher nicht zu|Teils/teils|Stimme eher zu|Stimme voll und ganz zu
Trifft gar nicht zu|Trifft eher nicht zu|Weder noch|Trifft teilweise zu|Trifft zu|Trifft völlig zu
Völlig unwichtig|Unwichtig|Weniger wichtig|Wichtig|Sehr wichtig|Äußerst wichtig
Nie|Selten|Gelegentlich|Oft|Sehr häufig|Immer
Sehr unzufrieden|Eher unzufrieden|Neutral|Eher zufrieden|Sehr zufrieden
Sehr unwahrscheinlich|Unwahrscheinlich|Wahrscheinlich|Sehr wahrscheinlich
Pas du tout d'accord|Plutôt pas d\u2019accord|Ni d'accord ni pas d'accord|Plutôt d'accord|Tout à fait d'accord
Pas du tout important|Peu important|Assez important|Très important
Jamais|Rarement|Parfois|Souvent|Toujours
Très insatisfait(e)|Insatisfait(e)|Neutre|Satisfait(e)|Très satisfait(e)
Très peu probable|Peu probable|Probable|Très probable
Totalmente en desacuerdo|En desacuerdo|Ni de acuerdo ni en desacuerdo|De acuerdo|Muy de acuerdo
Nada importante|Poco importante|Algo importante|Importante|Muy importante
Nunca|Casi nunca|A veces|A menudo|Casi siempre|Siempre
Muy insatisfecho/a|Insatisfecho/a|Indiferente|Satisfecho/a|Muy satisfecho/a
Muy improbable|Poco probable|Probable|Muy probable
Per niente d'accordo|In disaccordo|Né d'accordo né in disaccordo|D'accordo|Completamente d'accordo
Per nulla importante|Poco importante|Abbastanza importante|Molto importante
Mai|Raramente|Qualche volta|Spesso|Sempre
Molto insoddisfatto|Insoddisfatto|Soddisfatto|Molto soddisfatto
Molto improbabile|Improbabile|Probabile|Molto probabile
Discordo totalmente|Discordo parcialmente|Não concordo nem discordo|Concordo|Concordo totalmente
Sem importância|Pouco importante|Importante|Muito importante
Nunca|Raramente|Às vezes|Frequentemente|Sempre
Muito insatisfeito|Insatisfeito|Neutro|Satisfeito|Muito satisfeito
Nada provável|Pouco provável|Provável|Muito provável
Helemaal mee oneens|Mee oneens|Niet mee eens, niet mee oneens|Mee eens|Helemaal mee eens
Helemaal niet belangrijk|Onbelangrijk|Neutraal|Belangrijk|Heel belangrijk
Nooit|Zelden|Soms|Vaak|Altijd
Zeer ontevreden|Ontevreden|Tevreden|Zeer tevreden
Zeer onwaarschijnlijk|Onwaarschijnlijk|Waarschijnlijk|Zeer waarschijnlijk
Instämmer inte alls|Instämmer inte|Varken eller|Instämmer delvis|Instämmer helt
Inte alls viktigt|Mindre viktigt|Ganska viktigt|Mycket viktigt
Aldrig|Sällan|Ibland|Ofta|Alltid
Mycket missnöjd|Ganska missnöjd|Varken nöjd eller missnöjd|Ganska nöjd|Mycket nöjd
Inte alls troligt|Osannolikt|Troligt|Mycket sannolikt
Meget uenig|Uenig|Hverken enig eller uenig|Enig|Meget enig
Slet ikke vigtigt|Ikke vigtigt|Vigtigt|Meget vigtigt
Aldrig|Sjældent|Af og til|Ofte|Altid
Meget utilfreds|Utilfreds|Hverken/eller|Tilfreds|Meget tilfreds
Meget usandsynligt|Usandsynligt|Sandsynligt|Meget sandsynligt
Helt uenig|Litt uenig|Verken enig eller uenig|Delvis enig|Helt enig
Uviktig|Litt viktig|Viktig|Svært viktig
Aldri|Sjelden|Noen ganger|Ofte|Alltid
Svært misfornøyd|Misfornøyd|Nøytral|Fornøyd|Veldig fornøyd
Svært usannsynlig|Usannsynlig|Sannsynlig|Svært sannsynlig
Zdecydowanie się nie zgadzam|Raczej się nie zgadzam|Raczej się zgadzam|Zdecydowanie się zgadzam
Zupełnie nieważne|Mało ważne|Ważne|Bardzo ważne
Nigdy|Rzadko|Czasami|Często|Zawsze
Bardzo niezadowolony|Raczej niezadowolona|Zadowolony(-a)|Bardzo zadowolony
Bardzo mało prawdopodobne|Mało prawdopodobne|Prawdopodobne|Bardzo prawdopodobne
Never|Less than once a month|Once a month|2-3 times a month|Weekly|A few times a week|Every day
Definitely not|Probably not|Might or might not|Probably yes|Definitely yes
None at all|A little|A moderate amount|A lot|A great deal
1 - Cold|2|3|4|5 - Hot
Disagree (1)|Neutral (2)|Agree (3)
"""  # noqa: E501


@pytest.mark.parametrize("scale", SCALES.strip().splitlines())
def test_scale_is_sorted(scale):
    points = scale.split("|")
    assert sort_rating_scale(sorted(points)) == sort_rating_scale(points[::-1]) == points


@pytest.mark.parametrize(
    "labels",
    [
        "Yes|No|Maybe",
        "Yes|No|Neutral",
        "1 - Red|2 - Blue|3 - Green",
        "Agree|Important|Likely",
        "Weekly|Monthly|By post",
        "A|E|O",
        "DE|EN|ES|IN",
        "Concord|Accord|Civic",
    ],
)
def test_other_labels_are_not_a_scale(labels):
    assert sort_rating_scale(labels.split("|")) is None


def test_nonresponses_are_recognized():
    answers = ["I don\u2019t know", "9 - Refused", "Don't know/No opinion", "Weiß nicht", "NS/NC"]
    assert all(map(is_nonresponse, [*answers, "Je ne sais pas", "Vet ej", "Nie wiem"]))
    assert not any(map(is_nonresponse, ["Neutral / No opinion", "No", "Trifft nicht zu"]))


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        ([*AGREEMENT, "Don't know"], AGREEMENT),
        ([*"12345", "Prefer not to say"], "12345"),
        ([*"12345", "9"], "12345"),
        (["0 - No", *"123456789", "10 - Yes", "Not sure"], ["0 - No", *"123456789", "10 - Yes"]),
    ],
)
def test_answers_off_the_scale_are_missing_in_training_and_new_rows(cells, levels):
    table = load_table({"manager feedback": cells * 10, "id": range(10 * len(cells))})
    column = table.columns["manager feedback"]
    assert (column.column_type, column.levels) == ("ordinal", tuple(levels))
    assert column.missing_count == 10 == table.diagnostics[0].count
    new_rows = load_table({"manager feedback": cells[-2:], "id": [1, 2]}, schema=table.schema)
    assert new_rows.columns["manager feedback"].values.tolist() == [0, -1]


def test_nonresponse_is_a_level_of_a_category_and_of_a_given_order():
    cells = {"q": ["Yes", "No", "Don't know"] * 10}
    assert len(load_table(cells).columns["q"].levels) == 3
    column = load_table(cells, TableOptions(kinds={"q": "ordinal:No<Don't know<Yes"})).columns["q"]
    assert column.values[:3].tolist() == [2, 0, 1]
    table = load_table(cells, TableOptions(kinds={"q": "ordinal:No<Yes"}))
    assert [item.code for item in table.diagnostics] == [DiagnosticCode.NONRESPONSE]


def test_question_takes_the_scale_and_missing_codes_of_its_siblings():
    ratings = np.tile([1, 2, 3, 4, 5], 12)
    table = load_table(
        dict.fromkeys("ab", AGREEMENT * 12)
        | {"c": ["Agree", "Disagree", "Don't know"] * 20}
        | {"d": np.where(np.arange(60) < 4, 9, ratings), "e": ratings}
    )
    assert table.columns["c"].values[:3].tolist() == [3, 1, -1]
    assert table.columns["e"].parse_spec.sentinels == (9,)
