//! What happens to each call, in the order of time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fastrand::Rng;
use halfopen_breaker::{Balancer, Breaker, ManualClock, Outcome, Permit, State, Try};

use super::service::Service;
use super::{BEGINS, Fault, Run, Sample, Setup};

struct Call<'a> {
    permit: Permit<'a>,
    sample: Sample,
    tries: [Option<Try<'a, usize>>; 2],
}

/// Calls go by their number.
enum Step {
    /// With the time at which it was due.
    Ask(f64),
    Overdue(u64),
    Reply {
        call: u64,
        turn: usize,
        good: bool,
    },
    Timeout(u64),
}

pub struct World<'a> {
    fault: Fault,
    setup: Setup,
    rng: Rng,
    pods: Vec<Service>,
    breakers: &'a [Breaker],
    balancers: &'a [Balancer<usize>],
    calls: HashMap<u64, Call<'a>>,
    agenda: BTreeMap<(Duration, u64), Step>,
    planned: u64,
    now: f64,
    run: Run,
}

impl<'a> World<'a> {
    pub fn new(
        fault: Fault,
        setup: Setup,
        mut rng: Rng,
        breakers: &'a [Breaker],
        balancers: &'a [Balancer<usize>],
    ) -> Self {
        let pods = (0..setup.pods).map(|_| Service::new(&setup, rng.fork())).collect();
        let (calls, agenda, run) = Default::default();
        Self { fault, setup, rng, pods, breakers, balancers, calls, agenda, planned: 0, now: 0.0, run }
    }

    pub fn run(mut self, clocks: &[ManualClock]) -> Run {
        for at in self.setup.callers.first(&mut self.rng) {
            self.plan(at, Step::Ask(at));
        }
        let mut elapsed = Duration::ZERO;
        while let Some(((at, number), step)) = self.agenda.pop_first() {
            clocks.iter().for_each(|clock| clock.advance(at.saturating_sub(elapsed)));
            elapsed = elapsed.max(at);
            self.now = elapsed.as_secs_f64();
            match step {
                Step::Ask(due) => self.ask(due, number),
                Step::Overdue(call) => self.overdue(call),
                Step::Reply { call, turn, good } => self.reply(call, turn, good),
                Step::Timeout(call) => self.end(call, Outcome::Timeout),
            }
        }
        self.run
    }

    fn plan(&mut self, at: f64, step: Step) {
        let (freezes, thaws) = self.setup.frozen;
        let at = if (freezes..thaws).contains(&at) { thaws } else { at };
        self.planned += 1;
        self.agenda.insert((Duration::from_secs_f64(at), self.planned), step);
    }

    fn plan_ask(&mut self, at: Option<f64>) {
        let last = self.setup.callers_leave.min(BEGINS + self.setup.lasts + 10.0);
        if let Some(at) = at.filter(|at| *at < last) {
            self.plan(at, Step::Ask(at));
        }
    }

    fn fault_of(&self, pod: usize) -> Fault {
        let is_on = (BEGINS..BEGINS + self.setup.lasts).contains(&self.now) && pod < self.setup.bad_pods;
        if is_on { self.fault } else { self.setup.otherwise }
    }

    fn ask(&mut self, due: f64, number: u64) {
        let surge = if let Fault::Surge(times) = self.fault_of(0) { 2.0 * times } else { 1.0 };
        let gap = self.setup.callers.after_asking(self.setup.rate * surge, &mut self.rng);
        self.plan_ask(gap.map(|gap| due + gap));

        let replica = self.rng.usize(..self.breakers.len());
        let sample = Sample { asked: self.now, took: 0.0, real: false, tries: 0, replica };
        let Ok(permit) = self.breakers[replica].acquire() else { return self.finish(sample) };
        self.calls.insert(number, Call { permit, sample, tries: [None, None] });
        // First, so that after a freeze the timer beats a reply that was waiting.
        self.plan(self.now + self.setup.timeout, Step::Timeout(number));
        self.send(number, self.balancers[replica].pick().unwrap());
        self.plan_overdue(number);
    }

    fn send(&mut self, number: u64, attempt: Try<'a, usize>) {
        let (pod, fault) = (*attempt.replica(), self.fault_of(*attempt.replica()));
        let (takes, good) = self.pods[pod].answer(fault, self.now);
        let call = self.calls.get_mut(&number).unwrap();
        let turn = call.sample.tries;
        call.tries[turn] = Some(attempt);
        call.sample.tries += 1;
        if takes < self.setup.timeout {
            self.plan(self.now + takes, Step::Reply { call: number, turn, good });
        }
    }

    fn plan_overdue(&mut self, number: u64) {
        if let Some(patience) = self.calls[&number].tries[0].as_ref().and_then(Try::overdue_in) {
            self.plan(self.now + patience.as_secs_f64(), Step::Overdue(number));
        }
    }

    fn overdue(&mut self, number: u64) {
        let Some(call) = self.calls.get(&number).filter(|call| call.sample.tries == 1) else { return };
        match call.tries[0].as_ref().unwrap().race() {
            Some(second) => self.send(number, second),
            None => self.plan_overdue(number),
        }
    }

    fn reply(&mut self, number: u64, turn: usize, good: bool) {
        let Some(call) = self.calls.get_mut(&number) else { return };
        let outcome = if good { Outcome::Success } else { Outcome::Failure };
        let attempt = call.tries[turn].take().unwrap();
        if call.sample.tries == 2 {
            attempt.record(outcome);
        } else if let Some(second) = attempt.record_and_retry(outcome) {
            return self.send(number, second);
        }
        match call.tries[1 - turn].take_if(|_| good) {
            Some(other) => other.overtaken(),
            None if call.tries[1 - turn].is_some() => return,
            None => {}
        }
        self.end(number, outcome);
    }

    fn end(&mut self, number: u64, outcome: Outcome) {
        let Some(Call { permit, sample, .. }) = self.calls.remove(&number) else { return };
        let breaker = &self.breakers[sample.replica];
        let was = breaker.state();
        permit.record(outcome);
        if (was, breaker.state()) == (State::Closed, State::Open) {
            self.run.openings.push(self.now);
        }
        self.finish(Sample { took: self.now - sample.asked, real: outcome == Outcome::Success, ..sample });
    }

    fn finish(&mut self, sample: Sample) {
        self.run.samples.push(sample);
        self.plan_ask(self.setup.callers.after_answer().map(|pause| self.now + pause));
    }
}
