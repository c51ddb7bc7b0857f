//! Making one status of many rows. What is summed is taken out of the rows, which keeps it small.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, UNIX_EPOCH};

use halfopen_breaker::Ending;
use halfopen_protocol::status::{Balancing, Detail, Mark, Replica, Second, Service};
use halfopen_protocol::traffic::Traffic;
use halfopen_runtime::stats::{HISTORY_SECONDS, keep_the_last_minute};

/// Replicas take one change of the switch within this of each other.
const SAME_CHANGE: Duration = Duration::from_millis(500);

/// What replicas said before they stopped answering.
#[derive(Default)]
pub struct Memory {
    names_by_address: HashMap<String, String>,
    history_by_id: HashMap<String, Vec<Second>>,
}

impl Memory {
    pub fn restore_names(&mut self, replicas: &mut [Replica]) {
        for replica in replicas.iter_mut().filter(|replica| replica.name == replica.address) {
            replica.name = self.names_by_address.remove(&replica.address).unwrap_or(replica.address.clone());
        }
        self.names_by_address =
            replicas.iter().map(|replica| (replica.address.clone(), replica.name.clone())).collect();
    }

    pub fn take_history(&mut self, replicas: &mut [Replica]) -> Vec<Second> {
        for replica in replicas {
            let Some(report) = &mut replica.report else { continue };
            let history = std::mem::take(&mut report.calls.history);
            if replica.service == Service::Greeting {
                self.history_by_id.insert(report.id.clone(), history);
            }
        }
        let began = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(HISTORY_SECONDS);
        self.history_by_id.values_mut().for_each(|history| {
            history.retain(|second| (began..=began + 2 * HISTORY_SECONDS).contains(&second.unix_time))
        });
        self.history_by_id.retain(|_, history| !history.is_empty());

        let mut sums = BTreeMap::<u64, Second>::new();
        for second in self.history_by_id.values().flatten() {
            let sum = sums
                .entry(second.unix_time)
                .or_insert(Second { unix_time: second.unix_time, ..Second::default() });
            sum.real = sum.real.saturating_add(second.real);
            sum.failed = sum.failed.saturating_add(second.failed);
            sum.refused = sum.refused.saturating_add(second.refused);
            sum.latency_ms_sum += second.latency_ms_sum;
        }
        sums.into_values().collect()
    }
}

/// A replica can be listed under several addresses, and this one may be listed too.
pub fn keep_one_row_each(replicas: &mut Vec<Replica>) {
    replicas.sort_by_key(|replica| replica.report.is_none());
    let (mut ids, mut names) = (HashSet::new(), HashSet::new());
    replicas.retain(|replica| {
        let new_name = names.insert((replica.service, replica.name.clone()));
        replica.report.as_ref().map_or(new_name, |report| ids.insert(report.id.clone()))
    });
}

/// Gives each name-service row what the greeting replicas make of it.
pub fn add_balancing(replicas: &mut [Replica]) {
    let (mut by_address, mut all_calls) = (HashMap::<String, Balancing>::new(), 0.0);
    for report in replicas.iter_mut().filter_map(|replica| replica.report.as_mut()) {
        let Detail::Greeting { upstreams, .. } = &mut report.detail else { continue };
        let calls = report.calls.rate(&[Ending::Success, Ending::Failure, Ending::Timeout]);
        for upstream in std::mem::take(upstreams) {
            let balancing = by_address.entry(upstream.address).or_default();
            balancing.callers += 1;
            balancing.share += upstream.share * calls;
            all_calls += upstream.share * calls;
            if let Some(set_aside) = upstream.set_aside {
                balancing.set_aside_by += 1;
                if balancing.since.is_none_or(|since| set_aside.at < since) {
                    balancing.since = Some(set_aside.at);
                    balancing.reason = Some(set_aside.reason);
                }
            }
        }
    }
    for replica in replicas.iter_mut().filter(|replica| replica.service == Service::Name) {
        let as_share = |calls: f64| if all_calls > 0.0 { calls / all_calls } else { 0.0 };
        replica.balancing =
            by_address.remove(&replica.address).map(|sums| Balancing { share: as_share(sums.share), ..sums });
    }
}

/// The breaker's changes are those of the replica `answered_by`; the switch's are those of all.
pub fn take_changes(replicas: &mut [Replica], answered_by: &str) -> Vec<Mark> {
    let (mut policies, mut heard) = (Vec::new(), Vec::new());
    for replica in replicas {
        let marks =
            replica.report.as_mut().map(|report| std::mem::take(&mut report.changes)).unwrap_or_default();
        match replica.service {
            Service::Name => heard.extend(marks),
            Service::Greeting if replica.name == answered_by => policies = marks,
            Service::Greeting => {}
        }
    }
    heard.sort_by_key(|mark| mark.at);
    let mut faults = Vec::<Mark>::new();
    for mark in heard {
        // When one replica is broken, the others are told `ok` straight after.
        let is_echo = |last: &Mark| {
            last.text == mark.text
                || (last.text.contains(" replica=") && mark.text == "ok" && mark.at < last.at + SAME_CHANGE)
        };
        if !faults.last().is_some_and(is_echo) {
            faults.push(mark);
        }
    }
    keep_the_last_minute(&mut faults);
    let mut changes = [policies, faults].concat();
    changes.sort_by_key(|mark| mark.at);
    changes
}

/// One replica sends it, unless a change failed to reach another.
pub fn traffic(replicas: &[Replica]) -> Traffic {
    let mut sum = Traffic::default();
    for report in replicas.iter().filter_map(|replica| replica.report.as_ref()) {
        if let Detail::Greeting { traffic, .. } = &report.detail {
            sum.rate = sum.rate.saturating_add(traffic.rate);
            sum.seconds_left = sum.seconds_left.max(traffic.seconds_left);
            sum.problem = sum.problem.or(traffic.problem.clone());
        }
    }
    sum
}
