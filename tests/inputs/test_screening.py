"""What is set aside is counted, and everything else stays."""

import numpy as np
import pandas as pd
import pandera.errors
import pytest

from attribution_dag.inputs import from_frame
from attribution_dag.inputs.canonical import validate
from attribution_dag.settings import Settings

ORDERS = """\
user,timestamp,event,channel,value,order_id
a,2024-01-01 09:00,click,x,,
a,2024-01-02 09:00,conversion,,10,1
a,2024-01-02 09:05,conversion,,10,1
b,2024-01-02 09:00,conversion,,20,1
c,2024-01-03 09:00,conversion,,1,2
c,2024-01-03 09:00,conversion,,2,2
d,2024-01-04 09:00,conversion,,5,(not set)
d,2024-01-04 09:00,conversion,,5,(not set)
"""


def test_only_a_transaction_id_removes_a_conversion(read, account, finding):
    dataset = read(ORDERS)
    assert dataset.events["value"].dropna().tolist() == [10, 20, 3, 5, 5]
    assert account(dataset)["repeated transaction ids"] == -1
    assert dataset.quality.read == 8
    assert "left out: 1, worth 10.00" in finding(dataset, "repeated transactions")
    assert "of which conversions: 1" in finding(dataset, "duplicates")
    assert read(ORDERS, deduplicate=False).conversions == 7


def test_the_paper_keeps_first_conversions(read):
    dataset = read(ORDERS, preset="paper", deduplicate=False)
    assert (dataset.conversions, dataset.quality.set_aside) == (4, 3)


def test_overlapping_exports_count_once(read, account):
    rows = [f"u{day % 3},2024-01-{day:02},a,{day % 2}\n" for day in range(1, 29)]

    def export(rows):
        return "user,date,channel,conversion\n" + "".join(rows)

    dataset = read(export(rows[:20]), export(rows[10:]))
    assert dataset.digest == read(export(rows)).digest
    assert account(dataset)["duplicates from overlapping files"] == -10
    shards = read(export(rows[::2] + rows[1:28:10]), export(rows[1::2]))
    assert shards.quality.set_aside == 0


def test_rows_without_an_id_form_no_journey(read, log, account, finding):
    unknown = ",2024-03-05,click,Display,,,1\nNULL,2024-03-06,conversion,,9,,\n"
    dataset = read(log + unknown + "None,2024-03-07,visit,,,,\n0,2024-03-07,visit,,,,\n" * 10)
    assert account(dataset)["rows without a user id"] == -12
    assert (dataset.users, dataset.spend["Display"]) == (5, 1.75)
    assert "Conversions left out: 1, worth 9.00" in finding(dataset, "missing ids")


def test_a_user_with_a_million_events_loses_the_touches_only(account):
    users = np.append(np.zeros(10**6, int) + 9, [1, 2])
    frame = pd.DataFrame({"user": users, "ts": 1_700_000_000 + np.arange(len(users))})
    frame["ts"] = pd.to_datetime(frame["ts"], unit="s")
    dataset = from_frame(frame.assign(channel=1, conversion=frame.index == 5), Settings())
    assert (len(dataset.events), dataset.conversions) == (3, 1)
    assert account(dataset) == {"clicks": 2, "touches of bot-like users": -(10**6)}


def test_an_id_that_names_no_one_person_is_refused(refusal, log):
    assert "one person" in refusal(log.replace("\n7,", "\n007,"), max_user_events=1)


def test_a_stray_date_does_not_stretch_the_log(read, refusal, log, finding):
    dataset = read(log + "7,1970-01-01 00:00:00,click,Display,,,\n")
    assert dataset.digest == read(log).digest
    assert "line 9 is dated 1970-01-01" in finding(dataset, "stray dates")
    sale = log + "7,1970-01-01 00:00:00,conversion,,,,\n"
    assert "line 9 is dated 1970-01-01" in refusal(sale)
    assert read(sale, start="2024-01-01").digest == read(log).digest
    assert "2021-01-01 and 2024-03-04" in finding(read(sale.replace("1970", "2021")), "gap")


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"window_days": 12}, 3),
        ({"start": "2024-03-14", "end": "2024-03-21"}, 3),
        ({"end": "2024-03-21", "timezone": "America/New_York"}, 5),
    ],
)
def test_a_period_can_be_chosen(read, log, settings, kept):
    dataset = read(log, **settings)
    assert (len(dataset.events), dataset.quality.set_aside) == (kept, 7 - kept)


@pytest.mark.parametrize(
    "change", [{"cost": -1.0}, {"value": np.inf}, {"win_probability": 2.0}, {"user_id": 1}]
)
def test_the_schema_can_fail(read, log, change):
    with pytest.raises(pandera.errors.SchemaError):
        validate(read(log).events.assign(**change))


def test_the_digest_follows_every_column(read, log):
    edits = [("\n7,", "\n8,"), ("11:30:15", "11:30:16"), ("visit", "click"), ("Vidéo", "Video")]
    edits += [(",20,", ",21,"), ("NA", "NB"), ("2.75", "2.76"), ("", "")]
    assert len({read(log.replace(*edit)).digest for edit in edits}) == len(edits)


def test_gaps_in_values_and_costs_are_pointed_out(read, log, finding):
    assert not read(log.replace("1234.5", "34.5")).quality.findings
    assert "1 of 2" in finding(read(log.replace(",20,", ",,")), "missing values")
    assert "'Display'" in finding(read(log.replace("0.25", "")), "missing costs")
    assert finding(read(log.replace(",20,", ",-20,")), "refunds")
