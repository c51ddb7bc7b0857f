//! The three states. The machine is told the time, and leaves judging calls to its [`Rule`].

use std::time::Duration;

use crate::clock::Moment;
use crate::rule::{Call, Rule, Verdict};
use crate::{Mode, Outcome, Reason, Refusal, Settings, Snapshot, State, Totals, Transition};

/// A caller has paused if for this long no call has begun or ended, and no wait has.
const SHORTEST_PAUSE: Duration = Duration::from_millis(750);

/// The stamp on one admitted call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    number: u64,
    pub started: Moment,
    pub has_a_timer: bool,
    is_alone: bool,
    ended_before: u32,
}

pub(crate) struct Machine {
    /// The latest time that it was told. Threads may read the clock before they queue for the machine.
    now: Moment,
    last_asked: Moment,
    busy_since: Moment,
    next_ticket: u64,
    in_flight: u32,
    written_off: u32,
    /// Calls that were answered or timed out. It wraps round.
    ended: u32,
    totals: Totals,

    settings: Settings,
    rule: Box<dyn Rule>,
    mode: Mode,
    entered: Transition,
    opened: Option<Transition>,
    /// Earlier tickets are from before the last transition, and cause no other.
    first_with_a_say: u64,
    /// Earlier tickets are written off.
    first_awaited: u64,
    wait_ends: Moment,
    /// While half-open, when the calls in flight are written off if none has been let through since.
    probe_deadline: Moment,
    transition_counts: [[u64; 3]; 3],
}

impl Machine {
    pub fn new(settings: Settings, rule: Box<dyn Rule>) -> Self {
        Self {
            settings,
            rule,
            mode: Mode::Auto,
            entered: Transition::now(None, State::Closed, 0, Reason::Started),
            opened: None,
            next_ticket: 0,
            first_with_a_say: 0,
            first_awaited: 0,
            in_flight: 0,
            written_off: 0,
            wait_ends: Moment::ZERO,
            probe_deadline: Moment::ZERO,
            last_asked: Moment::ZERO,
            busy_since: Moment::ZERO,
            ended: 0,
            now: Moment::ZERO,
            totals: Totals::default(),
            transition_counts: Default::default(),
        }
    }

    #[inline(always)]
    pub fn admit(&mut self, now: Moment) -> Result<Ticket, Refusal> {
        let now = now.max(self.now);
        if now >= self.now.max(self.wait_ends) + SHORTEST_PAUSE {
            self.rule.on_pause(now - self.last_asked);
        }
        self.now = now;
        self.last_asked = now;

        if self.state() != State::Closed || self.in_flight >= self.settings.max_in_flight {
            self.refuse_or_probe(now)?;
        }
        let (number, is_alone) = (self.next_ticket, self.in_flight == 0);
        if is_alone {
            self.busy_since = now;
        }
        self.in_flight += 1;
        self.next_ticket += 1;
        Ok(Ticket { number, started: now, has_a_timer: true, is_alone, ended_before: self.ended })
    }

    #[cold]
    fn refuse_or_probe(&mut self, now: Moment) -> Result<(), Refusal> {
        if let Some(refusal) = self.refusal(now) {
            *self.totals.of(refusal.into()) += 1;
            let crowded_out =
                matches!(refusal, Refusal::Limit { limit } if limit < self.settings.max_in_flight);
            self.rule.on_refused(crowded_out, now);
            return Err(refusal);
        }
        if self.state() == State::Open {
            self.enter(State::HalfOpen, Reason::WaitOver);
        } else if now >= self.probe_deadline {
            self.write_off_calls_in_flight();
        }
        self.probe_deadline = now + self.rule.probe_deadline();
        Ok(())
    }

    /// Why a call that came now would be refused.
    #[inline]
    fn refusal(&self, now: Moment) -> Option<Refusal> {
        let limit = match self.state() {
            State::Open if self.mode == Mode::Open => return Some(Refusal::ForcedOpen),
            State::Open if now < self.wait_ends => {
                return Some(Refusal::Open { retry_in: self.wait_ends - now });
            }
            State::Open => self.settings.max_in_flight,
            State::Closed | State::HalfOpen => self.limit(now),
        };
        (self.in_flight >= limit).then_some(Refusal::Limit { limit })
    }

    #[inline]
    fn limit(&self, now: Moment) -> u32 {
        let limit = match self.state() {
            State::Closed => u32::MAX,
            State::Open => 0,
            State::HalfOpen if now >= self.probe_deadline => {
                self.rule.trial_limit(self.in_flight).max(self.in_flight.saturating_add(1))
            }
            State::HalfOpen => self.rule.trial_limit(self.written_off),
        };
        limit.min(self.settings.max_in_flight)
    }

    #[inline(always)]
    pub fn settle(&mut self, ticket: Ticket, outcome: Outcome, now: Moment) {
        self.now = now.max(self.now);
        self.in_flight -= 1;
        self.written_off -= u32::from(ticket.number < self.first_awaited);
        *self.totals.of(outcome.into()) += 1;
        if self.mode == Mode::Auto && outcome != Outcome::Abandoned {
            self.judge(ticket, outcome);
        }
    }

    #[inline(always)]
    fn judge(&mut self, ticket: Ticket, outcome: Outcome) {
        let on_trial = self.state() != State::Closed;
        let is_error = matches!(outcome, Outcome::Failure | Outcome::RetryAfter(_));
        self.ended = self.ended.wrapping_add((!is_error).into());
        let call = Call {
            number: ticket.number,
            // Any answer shows that the service is back.
            outcome: if on_trial && outcome == Outcome::Ignored { Outcome::Success } else { outcome },
            started: ticket.started,
            ended: self.now,
            had_a_timer: ticket.has_a_timer,
            was_alone: ticket.is_alone,
            ended_meanwhile: self.ended.wrapping_sub(ticket.ended_before),
            in_flight: self.in_flight,
            awaited: self.in_flight - self.written_off,
            busy_since: self.busy_since,
            last_asked: self.last_asked,
            on_trial,
            has_a_say: ticket.number >= self.first_with_a_say,
        };
        if let Some(verdict) = self.rule.judge(&call).filter(|_| call.has_a_say) {
            self.follow(verdict, outcome);
        }
    }

    #[cold]
    fn follow(&mut self, verdict: Verdict, outcome: Outcome) {
        match verdict {
            Verdict::Close { reason } => self.enter(State::Closed, reason),
            Verdict::Open { wait, reason } => {
                let asked = match outcome {
                    Outcome::RetryAfter(pause) => pause.min(self.settings.max_retry_after),
                    _ => Duration::ZERO,
                };
                self.wait_ends = self.now + wait.max(asked);
                self.enter(State::Open, reason);
            }
        }
    }

    pub fn set_mode(&mut self, mode: Mode) {
        match mode {
            _ if mode == self.mode => {}
            Mode::Auto => self.reset(),
            Mode::Open => self.start_over(mode, Reason::ForcedOpen),
            Mode::Closed => self.start_over(mode, Reason::ForcedClosed),
        }
    }

    pub fn reset(&mut self) {
        self.start_over(Mode::Auto, Reason::Reset);
    }

    pub fn replace(&mut self, settings: Settings, rule: Box<dyn Rule>) {
        self.settings = settings;
        self.rule = rule;
        if self.mode == Mode::Auto {
            self.start_over(Mode::Auto, Reason::NewPolicy);
        }
    }

    fn start_over(&mut self, mode: Mode, reason: Reason) {
        self.mode = mode;
        self.rule.reset();
        self.wait_ends = Moment::ZERO;
        self.enter(if mode == Mode::Open { State::Open } else { State::Closed }, reason);
    }

    #[cold]
    fn enter(&mut self, state: State, cause: Reason) {
        self.first_with_a_say = self.next_ticket;
        self.write_off_calls_in_flight();
        let from = self.state();
        self.transition_counts[from as usize][state as usize] += u64::from(from != state);
        let next = Transition::now(Some(from), state, self.entered.seq + 1, cause);
        let left = std::mem::replace(&mut self.entered, next);
        if cause == Reason::WaitOver {
            self.entered.reason = format!("on trial because {}", left.reason).into();
        }
        if state == State::Closed {
            self.opened = None;
        } else if from == State::Closed {
            self.opened = Some(self.entered.clone());
        }
    }

    fn write_off_calls_in_flight(&mut self) {
        self.first_awaited = self.next_ticket;
        self.written_off = self.in_flight;
    }

    pub fn rule_mut(&mut self) -> &mut dyn Rule {
        &mut *self.rule
    }

    pub fn state(&self) -> State {
        self.entered.state
    }

    pub fn last_asked(&self) -> Moment {
        self.last_asked
    }

    pub fn entered(&self) -> &Transition {
        &self.entered
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn snapshot(&self, now: Moment) -> Snapshot {
        let will_probe = self.state() == State::Open && self.mode == Mode::Auto;
        Snapshot {
            state: self.state(),
            entered: self.entered.clone(),
            opened: self.opened.clone(),
            mode: self.mode,
            forced: self.mode != Mode::Auto,
            next_probe_in: will_probe.then(|| self.wait_ends - now),
            limit: self.limit(now),
            in_flight: self.in_flight,
            written_off: self.written_off,
            totals: self.totals,
            settings: self.settings,
            transition_counts: self.transition_counts,
        }
    }
}
