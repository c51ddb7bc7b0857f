//! Which replica next, and when a second try is allowed. Like the machine, it is told the time.

use std::time::Duration;

use fastrand::Rng;

use super::ReplicaSnapshot;
use super::load::Load;
use super::standing::Standing;
use crate::clock::Moment;
use crate::machine::{Machine, Ticket};
use crate::{Ending, Outcome, Reason, Settings, State, Totals};

/// Latencies below this share of the timeout are all alike.
const LEAST_LATENCY: u32 = 100;
/// Latency lags behind load, so it sways a pick only if one replica is this many times slower.
const CLEARLY_SLOWER: f64 = 2.5;
/// A new or returning replica starts at this share of its calls, and has them all after this long.
const EASING: (f64, Duration) = (0.1, Duration::from_secs(3));

/// The share of tries that failed is a moving average over about this many, for one replica and for all.
const RECENT_TRIES: (f64, f64) = (8.0, 32.0);
/// A replica is set aside when its share reaches the first figure plus the second times that of all.
const OUTLIER: (f64, f64) = (0.18, 1.5);

/// A try is overdue after this many times the latency of another replica, and this share of the timeout.
const OVERDUE: (u32, u32) = (4, 50);
/// A second try needs this many times that latency to be left of the timeout.
const TIME_LEFT: u32 = 2;

/// Shares of calls are counted in spans of this length: the present one and the one before.
const SHARE_SPAN: Duration = Duration::from_secs(2);

/// One try on one replica.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    id: u64,
    /// Where the replica stood, unless the set has changed since.
    index: usize,
    pub started: Moment,
    /// There is none if the replica was set aside, and picked for want of a better.
    ticket: Option<Ticket>,
}

struct Replica<R> {
    id: u64,
    address: R,
    machine: Machine<Standing>,
    load: Load,
    failing: f64,
    eased_in_at: Moment,
    totals: Totals,
    /// The span's number, its tries, and those of the span before.
    recent: (u64, u32, u32),
}

impl<R> Replica<R> {
    fn is_available(&self, now: Moment) -> bool {
        self.machine.refusal(now).is_none()
    }

    /// The share of its calls that it is ready for.
    fn readiness(&self, now: Moment) -> f64 {
        1.0 - (1.0 - EASING.0) * (self.eased_in_at - now).div_duration_f64(EASING.1).min(1.0)
    }

    fn recent_at(&self, now: Moment) -> (u64, u32, u32) {
        let ((then, tries, before), span) =
            (self.recent, (now - Moment::ZERO).as_secs() / SHARE_SPAN.as_secs());
        match span.saturating_sub(then) {
            0 => (then, tries, before),
            1 => (span, 0, tries),
            _ => (span, 0, 0),
        }
    }
}

pub(super) struct Pool<R> {
    settings: Settings,
    rng: Rng,
    replicas: Vec<Replica<R>>,
    /// Indices of the replicas, shuffled as far as each pick needs.
    order: Vec<usize>,
    next_id: u64,
    /// Over all replicas.
    failing: f64,
    load: Load,
}

impl<R: Clone + PartialEq> Pool<R> {
    pub fn new(settings: Settings, seed: u64) -> Self {
        let (rng, load) = (Rng::with_seed(seed), Load::default());
        Self { settings, rng, replicas: Vec::new(), order: Vec::new(), next_id: 0, failing: 0.0, load }
    }

    pub fn set_replicas(&mut self, addresses: Vec<R>, now: Moment) {
        self.replicas.retain(|replica| addresses.contains(&replica.address));
        // With nobody to take their calls meanwhile, there is no easing in.
        let eased_in_at = if self.replicas.is_empty() { now } else { now + EASING.1 };
        for address in addresses {
            if self.replicas.iter().any(|replica| replica.address == address) {
                continue;
            }
            let standing = Box::new(Standing::new(self.settings.timeout, self.rng.fork()));
            self.replicas.push(Replica {
                id: self.next_id,
                address,
                machine: Machine::new(self.settings, standing),
                load: Load::default(),
                failing: 0.0,
                eased_in_at,
                totals: Totals::default(),
                recent: (0, 0, 0),
            });
            self.next_id += 1;
        }
        self.order = (0..self.replicas.len()).collect();
    }

    /// The better of two at random, or failing that the least bad.
    pub fn first_try(&mut self, now: Moment) -> Option<(R, Stamp)> {
        let index = match self.draw(0, now) {
            Some(position) => {
                let (one, other) =
                    (self.order[position], self.draw(position + 1, now).map(|next| self.order[next]));
                other.filter(|other| self.is_better(*other, one, now)).unwrap_or(one)
            }
            None => self.best(None, now)?,
        };
        Some(self.send(index, now))
    }

    /// The position in `order` of a random replica from `from` on that is ready for a call.
    fn draw(&mut self, from: usize, now: Moment) -> Option<usize> {
        (from..self.order.len()).find(|&position| {
            let drawn = self.rng.usize(position..self.order.len());
            self.order.swap(position, drawn);
            let replica = &self.replicas[self.order[position]];
            replica.is_available(now)
                && (now >= replica.eased_in_at || self.rng.f64() < replica.readiness(now))
        })
    }

    /// Looks at every replica, so it is for the rare call that must not go wrong.
    fn best(&mut self, except: Option<u64>, now: Moment) -> Option<usize> {
        self.rng.shuffle(&mut self.order);
        let rank = |index: usize| {
            let replica = &self.replicas[index];
            let tries_for_a_success = 1.0 / (1.0 - replica.failing).max(0.01);
            (
                replica.machine.state() == State::Open,
                self.expected(index, now) * self.calls_ahead(index) * tries_for_a_success.powi(4),
            )
        };
        let others = self.order.iter().copied().filter(|index| Some(self.replicas[*index].id) != except);
        let ranked = others.map(|index| (rank(index), index));
        ranked.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(_, index)| index)
    }

    fn is_better(&self, one: usize, other: usize, now: Moment) -> bool {
        let slowness = self.expected(one, now) / self.expected(other, now);
        let weight = if (1.0 / CLEARLY_SLOWER..CLEARLY_SLOWER).contains(&slowness) { 1.0 } else { slowness };
        weight * self.calls_ahead(one) < self.calls_ahead(other)
    }

    fn expected(&self, index: usize, now: Moment) -> f64 {
        (self.replicas[index].load.expected(now) + self.settings.timeout / LEAST_LATENCY).as_secs_f64()
    }

    fn calls_ahead(&self, index: usize) -> f64 {
        f64::from(self.replicas[index].load.in_flight + 1)
    }

    pub fn after_failure(&mut self, first: Stamp, same_will_do: bool, now: Moment) -> Option<(R, Stamp)> {
        let index = self.best(Some(first.id), now).or_else(|| self.find(first).filter(|_| same_will_do))?;
        Some(self.send(index, now))
    }

    /// How long from now until it is worth asking for a try [`beside`](Self::beside) this one.
    pub fn overdue_in(&self, first: Stamp, now: Moment) -> Option<Duration> {
        let waited = now - first.started;
        let usual = self.usual_latency(now);
        // If it is overdue already, no other replica was quick enough: ask again at twice the age.
        let age = Some(self.overdue_after(usual)?).filter(|age| *age > waited).unwrap_or(waited * 2);
        (self.replicas.len() > 1 && age < self.settings.timeout).then(|| age - waited)
    }

    /// A second try while the first goes on, if another replica would have answered long ago.
    pub fn beside(&mut self, first: Stamp, now: Moment) -> Option<(R, Stamp)> {
        let index = self.best(Some(first.id), now)?;
        let other = &self.replicas[index];
        let latency = other.load.latency(now).unwrap_or_else(|| self.usual_latency(now));
        let is_worth_it =
            other.machine.state() != State::Open && now >= first.started + self.overdue_after(latency)?;
        is_worth_it.then(|| self.send(index, now))
    }

    /// Over all replicas; a guess until one has answered.
    fn usual_latency(&self, now: Moment) -> Duration {
        self.load.latency(now).unwrap_or(self.settings.timeout / 8)
    }

    /// `None` if replies that take `latency` leave no time for one try after another.
    fn overdue_after(&self, latency: Duration) -> Option<Duration> {
        let latest = self.settings.timeout.saturating_sub(latency * TIME_LEFT);
        let age = (latency * OVERDUE.0).max(self.settings.timeout / OVERDUE.1).min(latest);
        (age >= latency * TIME_LEFT).then_some(age)
    }

    fn send(&mut self, index: usize, now: Moment) -> (R, Stamp) {
        let replica = &mut self.replicas[index];
        if replica.machine.state() == State::Open {
            replica.eased_in_at = now + EASING.1;
        }
        replica.load.sent(now);
        replica.recent = replica.recent_at(now);
        replica.recent.1 = replica.recent.1.saturating_add(1);
        let ticket = replica.machine.admit(now).ok();
        (replica.address.clone(), Stamp { id: replica.id, index, started: now, ticket })
    }

    pub fn settle(&mut self, stamp: Stamp, outcome: Outcome, now: Moment) {
        let Some(index) = self.find(stamp) else { return };
        let (replica, took) = (&mut self.replicas[index], now - stamp.started);
        replica.load.ended(now);
        *replica.totals.of(outcome.into()) += 1;
        // A failure says nothing of speed, or a replica that fails at once would look the quickest.
        match outcome {
            Outcome::Success => {
                [&mut replica.load, &mut self.load].into_iter().for_each(|load| load.took(took))
            }
            Outcome::Timeout => replica.load.took(took),
            Outcome::Failure | Outcome::RetryAfter(_) | Outcome::Ignored | Outcome::Abandoned => {}
        }
        if Ending::from(outcome) != Ending::Ignored {
            let failed = f64::from(outcome != Outcome::Success);
            replica.failing = moving_average(replica.failing, failed, RECENT_TRIES.0);
            self.failing = moving_average(self.failing, failed, RECENT_TRIES.1);
        }
        if let Some(ticket) = stamp.ticket {
            let complaint = self.complaint(index, outcome, took, now);
            let machine = &mut self.replicas[index].machine;
            machine.rule_mut().complaint = complaint;
            machine.settle(ticket, outcome, now);
        }
    }

    fn complaint(&self, index: usize, outcome: Outcome, took: Duration, now: Moment) -> Option<Reason> {
        let reason = match outcome.into() {
            Ending::Failure => Reason::FailsMoreThanOthers,
            // In an overload the others are just as late, and every replica is needed.
            Ending::Timeout if took >= self.load.latency(now).unwrap_or_default() * TIME_LEFT => {
                Reason::SlowerThanOthers
            }
            _ => return None,
        };
        let replica = &self.replicas[index];
        let is_outlier = replica.failing >= OUTLIER.0 + OUTLIER.1 * self.failing;
        let can_stand_in =
            |other: &Replica<R>| other.id != replica.id && other.machine.state() != State::Open;
        (is_outlier && self.replicas.iter().any(can_stand_in)).then_some(reason)
    }

    fn find(&self, stamp: Stamp) -> Option<usize> {
        let is_at = |index: &usize| self.replicas.get(*index).is_some_and(|replica| replica.id == stamp.id);
        std::iter::once(stamp.index).chain(0..self.replicas.len()).find(is_at)
    }

    pub fn snapshot(&self, now: Moment) -> Vec<ReplicaSnapshot<R>> {
        let recent = |replica: &Replica<R>| {
            let (_, tries, before) = replica.recent_at(now);
            f64::from(tries) + f64::from(before)
        };
        let all: f64 = self.replicas.iter().map(recent).sum();
        let snapshot = |replica: &Replica<R>| {
            let machine = replica.machine.snapshot(now);
            ReplicaSnapshot {
                replica: replica.address.clone(),
                state: machine.state,
                set_aside: machine.opened,
                next_try_in: machine.next_probe_in,
                share: recent(replica) / all.max(1.0),
                in_flight: replica.load.in_flight,
                latency: replica.load.latency(now),
                totals: replica.totals,
            }
        };
        self.replicas.iter().map(snapshot).collect()
    }
}

/// Goes to zero in the end, since sums with the tiniest floats are slow.
fn moving_average(average: f64, sample: f64, over: f64) -> f64 {
    Some(average + (sample - average) / over).filter(|average| *average > 1e-6).unwrap_or(0.0)
}
