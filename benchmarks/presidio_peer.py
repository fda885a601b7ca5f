"""Presidio on the rows that `scoregate eval` reads, by the same measures.

    python -m benchmarks.presidio_peer FILE...

It needs presidio-analyzer and spaCy's en_core_web_sm. Rows with no `spans` count as clean.
"""

import sys

import tldextract
from presidio_analyzer import AnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine

from gateway.cli.eval.labels import truth
from gateway.cli.eval.measures import Case, ThresholdSweep, judge_spans
from gateway.cli.rows import read_rows
from gateway.core.score import Score, Span

CATEGORIES = {
    "EMAIL_ADDRESS": "email",
    "PHONE_NUMBER": "phone",
    "US_SSN": "us_ssn",
    "CREDIT_CARD": "credit_card",
    "IBAN_CODE": "iban",
    "IP_ADDRESS": "ip_address",
}
# It gives a phone number 0.4 unless a cue word is near, so 0.5 alone would be unfair to it.
THRESHOLDS = (0.4, 0.5)


def main() -> None:
    # Its email check would otherwise download a suffix list; the packaged one is repeatable.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
    language = SpacyNlpEngine(models=[{"lang_code": "en", "model_name": "en_core_web_sm"}])
    analyzer = AnalyzerEngine(nlp_engine=language)
    for file in sys.argv[1:]:
        cases: dict[bool, list[Case]] = {False: [], True: []}
        for row in read_rows(file):
            label = truth(row, file, assumed=False)
            spans = [] if isinstance(label, bool) else label
            marked = [span for span in spans if span.category in CATEGORIES.values()]
            scores = [
                Score(
                    value=r.score, category=CATEGORIES[r.entity_type], spans=(Span(r.start, r.end),)
                )
                for r in analyzer.analyze(row.text, "en", entities=list(CATEGORIES))
            ]
            for exact, own in cases.items():
                own.append(Case(row, file, file, *judge_spans(scores, marked, exact)))
        for threshold in THRESHOLDS:
            overlap, strict = (ThresholdSweep(own).at(threshold) for own in cases.values())
            rates = {
                "F1": overlap.f1,
                "exact F1": strict.f1,
                "false alarms": overlap.false_alarm_rate,
            }
            shown = ", ".join(f"{name} {rate.value:.3f}" for name, rate in rates.items() if rate)
            print(f"{file} at {threshold}: {shown}", flush=True)


if __name__ == "__main__":
    main()
