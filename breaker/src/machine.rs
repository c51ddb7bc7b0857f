//! The three states. The machine is told the time, and leaves judging calls to its [`Rule`].

use std::borrow::Cow;
use std::time::{Duration, SystemTime};

use tokio::sync::broadcast;

use crate::rule::{Call, Rule, Verdict};
use crate::{Outcome, Refusal, Settings, Snapshot, State, Totals, Transition};

const SUBSCRIBER_BACKLOG: usize = 1024;

/// The stamp on one admitted call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    epoch: u64,
    started: Duration,
    company: u32,
}

pub(crate) struct Machine {
    settings: Settings,
    rule: Box<dyn Rule>,
    entered: Transition,
    forced: bool,
    /// Moves on at every change of state; tickets of earlier epochs decide nothing.
    epoch: u64,
    in_flight: u32,
    /// The calls in flight that belong to earlier epochs.
    stale: u32,
    /// While open, when the wait ends. While half-open, when a call goes through whatever the limit.
    next_probe: Duration,
    totals: Totals,
    transition_counts: [[u64; 3]; 3],
    subscribers: broadcast::Sender<Transition>,
}

impl Machine {
    pub fn new(settings: Settings, rule: Box<dyn Rule>) -> Self {
        Self {
            settings,
            rule,
            entered: Transition {
                state: State::Closed,
                from: None,
                seq: 0,
                at: SystemTime::now(),
                reason: "started".into(),
            },
            forced: false,
            epoch: 0,
            in_flight: 0,
            stale: 0,
            next_probe: Duration::ZERO,
            totals: Totals::default(),
            transition_counts: Default::default(),
            subscribers: broadcast::Sender::new(SUBSCRIBER_BACKLOG),
        }
    }

    pub fn admit(&mut self, now: Duration) -> Result<Ticket, Refusal> {
        if let Some(refusal) = self.refusal(now) {
            match refusal {
                Refusal::Limit { .. } => self.totals.refused_limit += 1,
                Refusal::Open { .. } | Refusal::ForcedOpen => self.totals.refused_open += 1,
            }
            if self.in_flight > 0 {
                self.rule.note_crowd(now);
            }
            return Err(refusal);
        }
        if self.state() == State::Open {
            self.enter(State::HalfOpen, format!("on trial because {}", self.entered.reason).into());
        }
        if self.state() == State::HalfOpen {
            self.next_probe = now + self.rule.patience();
        }
        self.in_flight += 1;
        Ok(Ticket { epoch: self.epoch, started: now, company: self.in_flight })
    }

    fn refusal(&self, now: Duration) -> Option<Refusal> {
        let cap = self.settings.max_in_flight;
        let waiting = now < self.next_probe;
        match self.state() {
            State::Open if self.forced => Some(Refusal::ForcedOpen),
            State::Open if waiting => Some(Refusal::Open { retry_in: self.next_probe - now }),
            _ if self.in_flight >= cap => Some(Refusal::Limit { limit: cap }),
            State::HalfOpen if waiting && !self.rule.has_room(self.in_flight - self.stale, self.stale) => {
                Some(Refusal::Limit { limit: self.limit() })
            }
            _ => None,
        }
    }

    pub fn settle(&mut self, ticket: Ticket, outcome: Outcome, now: Duration) {
        self.in_flight -= 1;
        self.totals.count(outcome);
        if ticket.epoch != self.epoch {
            self.stale -= 1;
            return;
        }
        if self.forced || outcome == Outcome::Ignored {
            return;
        }
        let call = Call {
            outcome,
            started: ticket.started,
            ended: now,
            latency: now.saturating_sub(ticket.started),
            company: ticket.company,
            others: self.in_flight,
            on_trial: self.state() == State::HalfOpen,
        };
        match self.rule.judge(&call) {
            None => {}
            Some(Verdict::Close { reason }) => self.enter(State::Closed, reason),
            Some(Verdict::Open { wait, reason }) => {
                let asked = match outcome {
                    Outcome::RetryAfter(pause) => pause.min(self.settings.max_retry_after),
                    _ => Duration::ZERO,
                };
                self.next_probe = now.saturating_add(wait.max(asked));
                self.enter(State::Open, reason);
            }
        }
    }

    /// Puts the machine in a state by hand.
    pub fn impose(&mut self, state: State, forced: bool, reason: &'static str) {
        self.forced = forced;
        self.rule.reset();
        self.enter(state, reason.into());
    }

    fn enter(&mut self, state: State, reason: Cow<'static, str>) {
        self.epoch += 1;
        self.stale = self.in_flight;
        let from = self.state();
        if from == state {
            return;
        }
        self.transition_counts[from as usize][state as usize] += 1;
        self.entered =
            Transition { state, from: Some(from), seq: self.entered.seq + 1, at: SystemTime::now(), reason };
        // Queued under the lock, which orders them; subscribers take them in their own time.
        self.subscribers.send(self.entered.clone()).ok();
    }

    fn state(&self) -> State {
        self.entered.state
    }

    fn limit(&self) -> u32 {
        match self.state() {
            State::Closed => self.settings.max_in_flight,
            State::Open => 0,
            State::HalfOpen => self.rule.trial_limit().min(self.settings.max_in_flight),
        }
    }

    pub fn subscribe(&self) -> (Transition, broadcast::Receiver<Transition>) {
        (self.entered.clone(), self.subscribers.subscribe())
    }

    pub fn snapshot(&self, now: Duration) -> Snapshot {
        let will_probe = self.state() == State::Open && !self.forced;
        Snapshot {
            state: self.state(),
            entered: self.entered.clone(),
            forced: self.forced,
            next_probe_in: will_probe.then(|| self.next_probe.saturating_sub(now)),
            limit: self.limit(),
            in_flight: self.in_flight,
            totals: self.totals,
            settings: self.settings,
            transition_counts: self.transition_counts,
        }
    }
}
