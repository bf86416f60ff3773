"""The words of rating scales, in lower case and without accents.

The languages are those of `covey.io.date_formats`, in the order English, German, French, Spanish,
Italian, Portuguese, Dutch, Swedish, Danish, Norwegian and Polish. An underscore joins the words of
a phrase, and a final asterisk stands for any inflection.
"""

# By topic: the positive words, then the negative ones.
STEMS = {
    "agreement": (
        "agree stimme trifft zustimmung einverstanden zutreffend accord acuerdo accordo concord* "
        "eens akkoord instammer haller stammer enig zgadzam tak yes ja oui si sim",
        "disagree lehne ablehnung unzutreffend desaccord desacuerdo disaccordo discord* oneens "
        "avstand oenig uenig",
    ),
    "importance": (
        "important* wichtig importancia importanza importance belangrijk viktig* vigtig* wazn* "
        "istotn*",
        "unimportant unwichtig onbelangrijk oviktig* uvigtig* uviktig* niewazn* nieistotn*",
    ),
    "satisfaction": (
        "satisf* zufrieden soddisfatt* tevreden nojd* tilfreds fornøyd zadowolon* happy",
        "dissatisfied unsatisfied unhappy unzufrieden insatisf* insoddisfatt* ontevreden missnojd* "
        "utilfreds misfornøyd niezadowolon*",
    ),
    "likelihood": (
        "likely wahrscheinlich probable probabile provavel waarschijnlijk sannolik* trolig* "
        "sandsynlig* sannsynlig prawdopodobne",
        "unlikely unwahrscheinlich improbable improbabile improvavel onwaarschijnlijk osannolik* "
        "otrolig* usandsynlig* usannsynlig nieprawdopodobne",
    ),
}
# By strength. A stem alone has strength 2.
DEGREES: dict[float, str] = {
    0.3: "teilweise moyennement medianamente mediamente srednio mittelmassig",
    0.5: "slightly a_little mildly etwas leicht un_peu legerement un_poco ligeramente un_po "
    "leggermente um_pouco ligeiramente een_beetje lite lidt litt troche",
    1: "somewhat partly partially tend_to probably eher plutot algo mas_bien parcialmente en_parte "
    "parzialmente in_parte piuttosto em_parte enigszins eerder deels delvis* nagot noget noe "
    "raczej czesciowo",
    1.2: "moderately moderate_amount massig moderement moderadamente moderatamente razoavelmente "
    "matig mattligt moderat umiarkowanie",
    1.5: "fairly quite rather mostly ziemlich uberwiegend assez abbastanza redelijk tamelijk vrij "
    "ganska ret ganske noksa temmelig overvejende dosc",
    2.5: "bastante",
    3: "very so too really much a_lot highly sehr tres beaucoup muy mucho molto muito zeer heel "
    "erg mycket sarskilt meget særlig* veldig svært bardzo",
    4: "strongly extremely completely totally fully entirely absolutely definitely great_deal voll "
    "ganz vollig vollkommen vollstandig stark ausserst extrem absolut uberhaupt gar tout_a_fait "
    "totalement fortement entierement completement extremement totalmente completamente "
    "fuertemente extremadamente sumamente fortemente pienamente assolutamente del_tutto "
    "estremamente moltissimo plenamente extremamente helemaal volledig sterk uiterst totaal helt "
    "fullstandigt starkt extremt ytterst fuldstændig* stærkt yderst ekstremt sterkt slet slett "
    "overhovedet overhodet zdecydowanie całkowicie zupełnie w_pełni niezwykle wcale w_ogole",
}
NEGATIONS = (
    "not no none don_t nicht nein pas sans non sin nao sem niet nee inte ej nej ikke nei nie"
)
FULL_NEGATIONS = "at_all du_tout nada en_absoluto per_niente per_nulla affatto alls"
WEAK_NEGATIONS = "wenig weniger kaum peu poco pouco weinig mindre foga mało niezbyt"
MIDPOINTS = (
    "neutr* neither nor undecided indifferent* might_or_might_not weder teils unentschieden "
    "ni indecis* indiferente nem noch varken hverken verken nøytral ani "
    "obojetn*"
)
FILLERS = (
    "i am do or and of a e o will would ich bin zu ab und je ne suis d en de estoy es in "
    "sono estou mee het ik med tar och eller og jag jeg er sie z jestem to"
)

# By rank.
FREQUENCIES: dict[float, str] = {
    -4: "never nie niemals jamais nunca mai nooit aldrig aldri nigdy",
    -2: "rarely seldom infrequently selten rarement raramente rara_vez pocas_veces raras_veces "
    "di_rado poucas_vezes zelden sallan sjældent sjelden rzadko",
    -1: "occasionally once_in_a_while gelegentlich occasionnellement ocasionalmente "
    "occasionalmente af_en_toe okazjonalnie",
    0: "sometimes some_of_the_time manchmal ab_und_zu parfois quelquefois de_temps_en_temps "
    "a_veces algunas_veces de_vez_en_cuando a_volte qualche_volta talvolta as_vezes "
    "algumas_vezes de_vez_em_quando soms ibland nogle_gange af_og_til sommetider noen_ganger "
    "av_og_til iblant czasami czasem",
    1: "about_half_the_time regularly regelmassig regulierement regularmente regelmatig",
    2: "often frequently oft haufig souvent frequemment a_menudo frecuentemente frecuente "
    "con_frecuencia muchas_veces spesso frequentemente muitas_vezes vaak ofta ofte tit czesto",
    3: "usually most_of_the_time meistens la_plupart_du_temps normalmente di_solito geralmente "
    "meestal oftast som_regel zazwyczaj",
    4: "always all_of_the_time all_the_time immer toujours siempre sempre altijd alltid altid "
    "zawsze",
}
ALMOST = "almost nearly fast presque casi quasi quase bijna nastan næsten nesten prawie"
# By occurrences per year.
RATES = {
    1: "yearly annually jahrlich annuellement anualmente annualmente "
    "jaarlijks arligen arligt arlig",
    4: "quarterly vierteljahrlich trimestralmente",
    12: "monthly monatlich mensuellement mensualmente mensilmente mensalmente maandelijks "
    "manadsvis manedligt manedlig co_miesiac",
    26: "fortnightly",
    52: "weekly wochentlich hebdomadairement semanalmente settimanalmente wekelijks veckovis "
    "ugentligt ukentlig co_tydzien",
    365: "daily taglich quotidiennement tous_les_jours diariamente a_diario todos_los_dias "
    "quotidianamente ogni_giorno todos_os_dias dagelijks dagligen dagligt daglig codziennie",
}

NONRESPONSES = (
    "don_t_know dont_know do_not_know dk not_sure unsure no_opinion can_t_say cannot_say "
    "can_t_choose prefer_not_to_say prefer_not_to_answer rather_not_say refused refusal "
    "decline_to_answer no_answer no_response not_answered skipped not_asked not_applicable "
    "does_not_apply doesn_t_apply inapplicable n_a "
    "weiss_nicht weiss_ich_nicht keine_angabe keine_antwort keine_meinung "
    "kann_ich_nicht_beurteilen verweigert "
    "ne_sais_pas ne_sait_pas nsp sans_opinion sans_avis sans_objet sans_reponse "
    "ne_se_prononce_pas non_concerne prefere_ne_pas_repondre "
    "no_se no_lo_se no_sabe no_contesta no_responde ns_nc no_aplica sin_opinion "
    "prefiero_no_responder prefiero_no_contestar prefiero_no_decirlo "
    "non_so non_lo_so non_sa non_saprei non_risponde non_applicabile preferisco_non_rispondere "
    "nao_sei nao_sabe nao_respondeu nao_responde nao_se_aplica sem_opiniao prefiro_nao_responder "
    "weet_niet weet_ik_niet weet_het_niet geen_mening geen_antwoord niet_van_toepassing n_v_t nvt "
    "vet_ej vet_inte ingen_asikt ingen_uppfattning vill_inte_svara ej_tillampligt "
    "ved_ikke vet_ikke ikke_relevant ikke_aktuelt ingen_mening ønsker_ikke_at_svare "
    "ønsker_ikke_a_svare "
    "nie_wiem nie_mam_zdania trudno_powiedziec nie_dotyczy odmowa_odpowiedzi brak_odpowiedzi"
)
