"""Lives each user's days in continuous time, on random numbers that no ad can disturb.

A user has one Poisson stream of *occasions*, at the sum of the highest rates that anything could
ever have for them. Each falls in the band of one kind of event, and happens if it falls below that
event's present rate (thinning). The bands do not depend on which channels are on, and every random
number is a hash of its occasion. So two runs differ only through the ads that differ, and fall
back into step as soon as the user's state agrees again.

Occasions come on a steady clock of *ticks*. A tick is also the time of day, unless the user is
online in bursts: then each day's ticks are squeezed, in order, into that day's burst.

Everything compiled is in this file, because numba's cache does not notice changes in another.
"""

from math import cos, exp, floor, inf, log, pi, sqrt, tanh
from typing import Any

import numpy as np
from numba import njit

EVENTS = ("impression", "withheld", "click", "visit", "conversion")
IMPRESSION, WITHHELD, CLICK, VISIT, CONVERSION = range(5)
NO_CHANNEL = -1
MAX_SCALE = 2.0

STATES = ("cold", "interested", "ready", "converted", "absent")
COLD, READY, CONVERTED, ABSENT = 0, 2, 3, 4
URGE_HALF_LIFE = 0.25
URGE_VISITS = 6.0  # A full urge adds this many times the usual visit rate,
URGE_BUYING = 2.0  # and this many times the usual chance that a visit converts.
RETARGETING_HALF_LIFE = 4.0
CURIOUS_DAYS = 5.0
SECOND = 1 / 86_400
PAGE_SECONDS = 45.0
VALUE_SPREAD = 0.5
EXCITEMENT_STEP, EXCITEMENT_HALF_LIFE = 1 / 3, 2.0
FIRST_BURST, LAST_BURST, LONGEST_BURST = 7 / 24, 21 / 24, 2 / 24
DEVICE_SPELLS = 4  # A user picks a device this many times a day.


def _record(**fields: str) -> np.dtype:
    """Lay out a record from the names of its fields of each type."""
    layout = [(name, kind) for kind, names in fields.items() for name in names.split()]
    return np.dtype(layout, align=True)


ROW = _record(f8="day value", i4="user", i2="channel", i1="event device")
USER = _record(
    u8="key",
    i8="index region row stage conversions gone counted devices device online",
    f8="warming visiting buying browsing loyalty peak_demand "  # Traits.
    "first_tick begin end online_share today opens open_for "  # Presence.
    "urge urged curious visited left excitement fading building impressed "  # Memory.
    "basket value",
)
# Between a user and a channel. `touched` is any ad in the log's window, `billed` the ads paid for.
TIE = _record(f8="exposure scale", i4="billed", i2="channel", b1="held_out touched")

# Each use of a key has its own slot, so that skipping one draw never shifts another.
_REGION, _START, _ACTIVITY, _INTEREST, _CHANNELS, _PURCHASES, _OCCASIONS, _FUTURES = range(8)
_LOYALTY, _BROWSING, _PRESENCE, _DAYS, _DEVICES, _LANDING = range(8, 14)
_GAP, _BAND, _SEEN, _CLICK, _CLICKED, _LINK, _SOURCE, _BUY, _PAGES, _PAUSES = range(10)
_EPOCH = 2**20  # Keeps the slots of days before the log above zero.
_WARM, _COOL, _OFFLINE, _UNPAID, _ADS = range(5)

Key = Any  # A uint64.
Record = Any  # A dataclass of description.py, as a numpy record.
compiled = njit(cache=True, nogil=True, error_model="numpy")
# For what runs at every occasion, where a call would cost as much as the work.
inlined = njit(cache=True, nogil=True, error_model="numpy", inline="always")


# Chance.


@compiled
def _branch(key: Key, slot: int) -> Key:
    """Return a key that is independent of every other slot's (the SplitMix64 mixer)."""
    z = key + np.uint64(slot + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def _uniform(key: Key, slot: int) -> float:
    return (float(np.int64(_branch(key, slot) >> np.uint64(12))) + 0.5) * 2.0**-52


@compiled
def _multiplier(key: Key, slot: int, spread: float) -> float:
    """Return a log-normal number with mean 1."""
    if spread == 0:
        return 1.0
    key = _branch(key, slot)
    normal = sqrt(-2 * log(_uniform(key, 0))) * cos(2 * pi * _uniform(key, 1))
    return exp(spread * normal - spread**2 / 2)


@compiled
def _pick(shares: np.ndarray, position: float) -> tuple[int, float]:
    """Return the band that holds the position, and how far into it that is."""
    for band in range(len(shares) - 1):
        if position < shares[band]:
            return band, position
        position -= shares[band]
    return len(shares) - 1, position


@compiled
def _most(values: np.ndarray) -> float:
    """Return the largest value, several times quicker than `max` does for so few."""
    most = values[0]
    for value in values:
        most = max(most, value)
    return most


# Time.


@compiled
def _plan_day(user: Record, presence: Record, today: float) -> None:
    """Settle whether the user is online today, and when. An id is online on the day it is made."""
    key = _branch(_branch(user.key, _DAYS), int(today) + _EPOCH)
    new = presence.lifetime < inf and today < user.first_tick < today + 1
    user.today, user.online = today, new or _uniform(key, 0) < user.online_share
    user.opens, user.open_for = today, 1.0
    if presence.minutes > 0:
        user.opens += FIRST_BURST + (LAST_BURST - FIRST_BURST) * _uniform(key, 1)
        user.open_for = min(-presence.minutes * 60 * SECOND * log(_uniform(key, 2)), LONGEST_BURST)


@inlined
def _clock(user: Record, presence: Record, tick: float) -> float:
    """Return the day and time of a tick, and note whether the user is online then."""
    if tick == inf or (user.online_share >= 1 and presence.minutes == 0):
        user.online = True
        return tick
    if floor(tick) != user.today:
        _plan_day(user, presence, float(floor(tick)))
    return user.opens + user.open_for * (tick - user.today)


@compiled
def _tick(user: Record, presence: Record, day: float) -> float:
    """Return the tick from which occasions fall after this time."""
    if presence.minutes == 0:
        return day
    _plan_day(user, presence, float(floor(day)))
    return user.today + min(max((day - user.opens) / user.open_for, 0.0), 1.0)


@compiled
def _pick_device(user: Record, presence: Record, day: float) -> None:
    """Choose the id of what happens now. A visit and its conversion stay on one."""
    if user.devices > 1:
        use = _uniform(_branch(user.key, _DEVICES), floor(day * DEVICE_SPELLS) + _EPOCH)
        user.device = 0
        if use >= presence.main_device:
            other = (use - presence.main_device) / (1 - presence.main_device)
            user.device = 1 + int(other * (user.devices - 1))


@compiled
def _faded(days: float, half_life: float) -> float:
    return 0.5 ** (days / half_life) if days < 40 * half_life else 0.0


# Present rates.


@compiled
def _urge(user: Record, day: float) -> float:
    return user.urge * _faded(day - user.urged, URGE_HALF_LIFE)


@compiled
def _excitement(user: Record, day: float) -> float:
    return user.excitement * _faded(max(day - user.visited, 0.0), EXCITEMENT_HALF_LIFE)


@compiled
def _age_goodwill(user: Record, goodwill: Record, day: float) -> tuple[float, float]:
    """Return the two decaying sums whose difference is the user's stock of goodwill."""
    age = day - user.impressed
    fading = user.fading * _faded(age, goodwill.fading)
    return fading, user.building * _faded(age, goodwill.building)


@compiled
def _demand(user: Record, people: Record, day: float) -> float:
    """Return what the calendar and goodwill do to the rates of visits and offline buying."""
    demand = people.calendar.by_weekday[floor(day) % 7]
    if floor(day) == people.calendar.sale_day:
        demand *= people.calendar.sale_demand
    ceiling = people.goodwill.ceiling
    if ceiling > 0:
        fading, building = _age_goodwill(user, people.goodwill, day)
        demand *= 1 + ceiling * tanh((fading - building) / ceiling)
    return demand


@inlined
def _visit_is_due(user: Record, people: Record, day: float, position: float) -> bool:
    rate = user.visiting * people.visits[user.stage]
    # Most occasions fail this bound, which takes no exponentials.
    if position >= rate * user.peak_demand * (1 + URGE_VISITS) + people.momentum:
        return False
    rate = rate * _demand(user, people, day) * (1 + URGE_VISITS * _urge(user, day))
    if people.momentum > 0:
        rate += people.momentum * _excitement(user, day)
    return position < rate


@inlined
def _ad_rate(user: Record, people: Record, ad: Record, day: float) -> float:
    rate = ad.rate * ad.by_stage[user.stage] * ad.by_weekday[floor(day) % 7]
    rate += ad.when_curious * (day < user.curious)
    if ad.after_visit > 0 and day > user.visited:
        rate += ad.after_visit * _faded(day - user.visited, RETARGETING_HALF_LIFE)
    return rate + ad.on_sale * (floor(day) == people.calendar.sale_day)


# What happens.


@compiled
def _write(rows: np.ndarray, user: Record, day: float, event: int, channel: int) -> None:
    """Log an event. Rows that do not fit are still counted, so that the caller can make room."""
    if 0 <= day <= user.end:
        if user.row < len(rows):
            row = rows[user.row]
            row.user, row.day, row.event, row.channel = user.index, day, event, channel
            row.device = user.device
            row.value = user.basket if event == CONVERSION else np.nan
        user.row += 1


@compiled
def _feel(user: Record, people: Record, effect: Record, day: float, key: Key) -> None:
    move = _uniform(key, 0)
    if move < effect.jump:
        user.stage = READY
    elif move < effect.jump + effect.advance:
        user.stage = min(user.stage + 1, READY)
    if effect.urge > 0:
        user.urge, user.urged = min(_urge(user, day) + effect.urge, 1.0), day
    if _uniform(key, 1) < effect.curiosity:
        user.curious = max(user.curious, day - CURIOUS_DAYS * log(_uniform(key, 2)))
    if effect.goodwill > 0:
        fading, building = _age_goodwill(user, people.goodwill, day)
        user.fading, user.building = fading + effect.goodwill, building + effect.goodwill
        user.impressed = day


@compiled
def _convert(rows: np.ndarray, user: Record, people: Record, day: float) -> None:
    day = max(day, user.left)  # Page views are logged ahead, and none may follow a last conversion.
    if user.gone or day > user.end:
        return
    user.stage, user.urge = COLD, 0.0
    if day < 0:
        return
    # A user's nth purchase is the same in every run, so values add no noise of their own.
    key = _branch(_branch(user.key, _PURCHASES), user.conversions)
    user.basket = round(people.value * _multiplier(key, 0, VALUE_SPREAD), 2)
    user.conversions += 1
    user.value += user.basket
    _write(rows, user, day, CONVERSION, NO_CHANNEL)
    if _uniform(key, 1) > people.returning:
        user.gone, user.end = True, day


@compiled
def _visit(
    rows: np.ndarray, user: Record, people: Record, day: float, source: int, key: Key
) -> None:
    """Log a burst of page views, which may end in a conversion."""
    if people.momentum > 0:
        user.excitement = min(_excitement(user, day) + EXCITEMENT_STEP, 1.0)
    user.visited = day
    chance = people.buying[user.stage] * user.buying * (1 + URGE_BUYING * _urge(user, day))
    if floor(day) == people.calendar.sale_day:
        chance *= people.calendar.sale_buying
    pages = 1 + int(log(_uniform(key, _PAGES)) / log(1 - 1 / people.pages[user.stage]))
    for page in range(pages):
        _write(rows, user, day, VISIT, source if page == 0 else NO_CHANNEL)
        day += SECOND * (2 - PAGE_SECONDS * log(_uniform(key, _PAUSES + page)))
    user.left = max(user.left, day)
    if _uniform(key, _BUY) < chance:
        _convert(rows, user, people, day)


@compiled
def _serve(
    rows: np.ndarray, user: Record, people: Record, ad: Record, channel: int, day: float, key: Key
) -> bool:
    """Show one ad. Return whether it is paid for."""
    if ad.logs_impressions:
        _write(rows, user, day, IMPRESSION, channel)
    clicks = _uniform(key, _CLICK) < ad.click[user.stage]
    _feel(user, people, ad.seen, day, _branch(key, _SEEN))
    if clicks:
        _write(rows, user, day + 4 * SECOND, CLICK, channel)
        _feel(user, people, ad.clicked, day, _branch(key, _CLICKED))
        _visit(rows, user, people, day + 6 * SECOND, NO_CHANNEL, key)
    return ad.logs_impressions or clicks


@compiled
def _arrive(
    rows: np.ndarray,
    user: Record,
    course: Record,
    people: Record,
    channels: np.ndarray,
    ties: np.ndarray,
    day: float,
    key: Key,
) -> None:
    """Log an unpaid visit, which may come through a channel's paid link."""
    _pick_device(user, people.presence, day)
    source = NO_CHANNEL
    if course.unpaid:
        source = len(channels) + int(course.unpaid * _uniform(key, _SOURCE))
    for channel, ad in enumerate(channels):
        tie = ties[channel]
        if day >= 0 and _uniform(_branch(key, _LINK), channel) < tie.scale * ad.pass_through:
            _write(rows, user, day, CLICK, channel)
            tie.touched = True
            tie.billed += 1
            source = NO_CHANNEL
            break
    _visit(rows, user, people, day + 2 * SECOND, source, key)


@compiled
def _offer(
    rows: np.ndarray,
    user: Record,
    people: Record,
    ad: Record,
    tie: Record,
    day: float,
    key: Key,
) -> None:
    """Serve an ad that is due, unless the user is held out."""
    _pick_device(user, people.presence, day)
    if tie.held_out and day >= 0:  # A holdout begins with the log.
        _write(rows, user, day, WITHHELD, tie.channel)
        return
    paid = _serve(rows, user, people, ad, tie.channel, day, key)
    if day >= 0:
        tie.touched = True
        tie.billed += paid


@compiled
def _land(
    rows: np.ndarray,
    user: Record,
    course: Record,
    people: Record,
    channels: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Begin a new id with the ad or the unpaid visit that brought it, if any did."""
    key = _branch(user.key, _LANDING)
    day = _clock(user, people.presence, user.first_tick)
    for channel, ad in enumerate(channels):
        if _uniform(_branch(key, 0), channel) < ties[channel].scale * ad.landing:
            _offer(rows, user, people, ad, ties[channel], day, _branch(key, 1))
            if user.visited >= day:  # It was clicked, and an id has one first visit.
                return
    if _uniform(key, 2) < people.presence.landing:
        _arrive(rows, user, course, people, channels, ties, day, _branch(key, 1))


# Who a user is.


@compiled
def _draw_traits(user: Record, people: Record, regions: np.ndarray, shares: np.ndarray) -> None:
    user.urged = user.curious = user.visited = user.left = user.impressed = -inf
    user.stage = _pick(people.start, _uniform(user.key, _START))[0]
    user.region = _pick(shares, _uniform(user.key, _REGION))[0]
    region = regions[user.region]
    activity = _multiplier(user.key, _ACTIVITY, people.activity)
    user.loyalty = _multiplier(user.key, _LOYALTY, people.loyalty)
    user.browsing = activity * _multiplier(user.key, _BROWSING, people.browsing)
    user.warming = region.warming * _multiplier(user.key, _INTEREST, people.interest)
    user.visiting = region.visits * activity * user.loyalty
    user.buying = region.buying


@compiled
def _draw_presence(user: Record, course: Record, presence: Record) -> None:
    key = _branch(user.key, _PRESENCE)
    user.devices = 1 + _pick(presence.devices, _uniform(key, 0))[0]
    user.online_share = presence.online * _multiplier(key, 1, presence.online_spread)
    user.first_tick, user.end, user.today = -course.lead_in, course.end, -inf
    if presence.lifetime < inf:
        # In a steady flow, a lifetime's worth of arrivals is already there at the start.
        span = presence.lifetime + course.lead_in + course.days
        user.first_tick = max(course.days - span * _uniform(key, 2), -course.lead_in)
        last_tick = user.first_tick - presence.lifetime * log(_uniform(key, 3))
        user.end = min(_clock(user, presence, last_tick), course.end)
    is_new = user.first_tick > -course.lead_in
    user.begin = _clock(user, presence, user.first_tick) if is_new else user.first_tick


@compiled
def _draw_ties(user: Record, channels: np.ndarray, scale: np.ndarray, ties: np.ndarray) -> None:
    for channel, ad in enumerate(channels):
        tie, key = ties[channel], _branch(_branch(user.key, _CHANNELS), channel)
        reach = ad.reach
        if ad.favours_loyal != 0:
            favoured = reach * user.loyalty**ad.favours_loyal
            reach = favoured / (favoured + 1 - reach)
        if _uniform(key, 0) < reach:
            tie.exposure = user.browsing * _multiplier(key, 1, ad.spread)
        tie.held_out = _uniform(key, 2) < ad.holdout
        tie.channel, tie.scale = channel, scale[channel]


@compiled
def _size_bands(
    bands: np.ndarray, user: Record, people: Record, channels: np.ndarray, ties: np.ndarray
) -> None:
    """Give each kind of event the highest rate that it could ever have for this user."""
    calendar = people.calendar
    demand = _most(calendar.by_weekday) * max(calendar.sale_demand, 1.0)
    demand *= 1 + people.goodwill.ceiling
    bands[_WARM] = user.warming * _most(people.warming)
    bands[_COOL] = _most(people.cooling)
    bands[_OFFLINE] = user.buying * _most(people.offline) * user.loyalty * demand
    visits = user.visiting * _most(people.visits) * demand
    bands[_UNPAID] = visits * (1 + URGE_VISITS) + people.momentum
    for channel, ad in enumerate(channels):
        planned = ad.rate * _most(ad.by_stage) * _most(ad.by_weekday)
        highest = planned + ad.after_visit + ad.when_curious + ad.on_sale
        bands[_ADS + channel] = MAX_SCALE * ties[channel].exposure * highest
    user.peak_demand = demand


# A whole life.


@compiled
def _count(census: np.ndarray, user: Record, day: float) -> None:
    """Count the user, as they are now, at each midnight before this day that is still to do."""
    while user.counted < min(day, len(census)):
        if user.conversions:
            census[user.counted, CONVERTED] += 1
        elif user.begin <= user.counted <= user.end:
            census[user.counted, user.stage] += 1
        else:
            census[user.counted, ABSENT] += 1
        user.counted += 1


@inlined
def _live_one(
    rows: np.ndarray,
    user: Record,
    course: Record,
    people: Record,
    channels: np.ndarray,
    ties: np.ndarray,
    bands: np.ndarray,
    census: np.ndarray,
) -> None:
    """Take a user's occasions in turn, until their log ends."""
    total = bands.sum()
    stream, occasion = _branch(user.key, _OCCASIONS), 0
    tick, fork = user.first_tick, course.fork
    while True:
        key = _branch(stream, occasion)
        occasion += 1
        tick -= log(_uniform(key, _GAP)) / total
        day = _clock(user, people.presence, tick)
        if day > fork and fork <= user.end:
            # Waiting times have no memory, so a fresh stream may start at any moment.
            stream = _branch(_branch(user.key, _FUTURES), course.future)
            tick = max(_tick(user, people.presence, fork), user.first_tick)
            if course.extra != NO_CHANNEL and fork >= user.begin:
                key = _branch(stream, 0)
                _serve(rows, user, people, channels[course.extra], course.extra, fork, key)
            fork, occasion = inf, 1
            continue
        if day > user.end:
            return
        if user.counted < min(day, len(census)):
            _count(census, user, day)

        band, position = _pick(bands, total * _uniform(key, _BAND))
        if band == _WARM:
            if position < user.warming * people.warming[user.stage]:
                user.stage = min(user.stage + 1, READY)
        elif band == _COOL:
            if position < people.cooling[user.stage]:
                user.stage = max(user.stage - 1, COLD)
        elif band == _OFFLINE:
            rate = user.buying * people.offline[user.stage] * user.loyalty
            if position < rate * _demand(user, people, day):
                _pick_device(user, people.presence, day)
                _convert(rows, user, people, day)
        elif band == _UNPAID:
            if user.online and _visit_is_due(user, people, day, position):
                _arrive(rows, user, course, people, channels, ties, day, key)
        elif user.online:
            ad, tie = channels[band - _ADS], ties[band - _ADS]
            # What ran before the log began is past changing.
            scale = tie.scale if day >= 0 else 1.0
            if position < _ad_rate(user, people, ad, day) * tie.exposure * scale:
                _offer(rows, user, people, ad, tie, day, key)


@compiled
def live(
    course: Record,
    people: Record,
    channels: np.ndarray,
    regions: np.ndarray,
    scale: np.ndarray,
    numbers: np.ndarray,
    users: np.ndarray,
    ties: np.ndarray,
    rows: np.ndarray,
    census: np.ndarray,
) -> int:
    """Live the lives of the users with these numbers, and return how many rows their log has.

    Fills `users` (final states), `ties` (by user and channel), and as far as they go `rows` and
    `census` (users by midnight and state). All but `rows` must come as zeros.
    """
    bands = np.empty(_ADS + len(channels))
    region_shares = regions["share"] / regions["share"].sum()
    written = 0
    for index, number in enumerate(numbers):
        user, own = users[index], ties[index]
        user.key, user.index, user.row = _branch(course.seed, number), index, written
        _draw_traits(user, people, regions, region_shares)
        _draw_presence(user, course, people.presence)
        _draw_ties(user, channels, scale, own)
        _size_bands(bands, user, people, channels, own)
        if user.first_tick > -course.lead_in and user.begin <= user.end:
            _count(census, user, user.begin)
            _land(rows, user, course, people, channels, own)
        _live_one(rows, user, course, people, channels, own, bands, census)
        _count(census, user, inf)
        written = user.row
    return written
