use comfy_table::{Table, presets};
use halfopen_protocol::input::Span;
use halfopen_protocol::switch::Fault;

use super::Comparison;
use super::trial::Figures;

pub fn title(fault: Fault, rate: u32) -> String {
    let percent = |share: f64| format!("{}%", (share * 1000.0).round() / 10.0);
    let some = |share: f64| if share < 1.0 { format!("{} ", percent(share)) } else { String::new() };
    match fault {
        Fault::Flaky { rate } => format!("flaky {}", percent(rate)),
        Fault::Slow { delay, rate } => format!("{}slow {}", some(rate), Span(delay)),
        Fault::Hang { rate } => format!("{}hang", some(rate)),
        Fault::Overload { capacity } => {
            format!("{}x overload", (10.0 * f64::from(rate) / f64::from(capacity)).round() / 10.0)
        }
        Fault::Ok | Fault::Fail | Fault::Crash => fault.state().into(),
    }
}

/// What matters under this fault: the heading's words, and the cell.
fn cell(fault: Fault, figures: &Figures) -> (&'static str, String) {
    match (fault, figures.capacity_percent) {
        (_, Some(served)) => ("served, lost", format!("{served:.0}%, {:.1}", figures.lost_seconds)),
        (Fault::Fail | Fault::Hang { rate: 1.0 }, _) => {
            ("sent, lost", format!("{:.1}%, {:.1}", figures.sent_percent, figures.lost_seconds))
        }
        _ => ("real", format!("{:.0}%", figures.real_percent)),
    }
}

pub fn text(Comparison { plan, faults, rows }: &Comparison) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    for (name, figures) in rows {
        let cells = || {
            faults
                .iter()
                .zip(figures)
                .map(|(fault, figures)| (title(*fault, plan.rate), cell(*fault, figures)))
        };
        table.set_header(
            [String::new()].into_iter().chain(cells().map(|(title, (shows, _))| format!("{title}: {shows}"))),
        );
        table.add_row([name.to_string()].into_iter().chain(cells().map(|(_, (_, cell))| cell)));
    }
    format!(
        "{table}\n\n\
         real:   greetings with the real name (more is better)\n\
         sent:   calls that reached name-service while it was down (fewer is better)\n\
         served: real names as a share of what name-service could carry (more is better)\n\
         lost:   fallbacks after the fault ended, in seconds' worth of traffic; about {} means no recovery",
        plan.after.as_secs()
    )
}

pub fn json(Comparison { faults, rows, .. }: &Comparison) -> Vec<serde_json::Value> {
    let result = |policy: &str, fault: &Fault, figures: &Figures| {
        let mut result = serde_json::json!(figures);
        (result["policy"], result["fault"]) = (policy.into(), fault.to_string().into());
        result
    };
    rows.iter()
        .flat_map(|(policy, figures)| {
            faults.iter().zip(figures).map(|(fault, figures)| result(policy, fault, figures))
        })
        .collect()
}
