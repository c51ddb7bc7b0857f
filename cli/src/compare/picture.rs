//! Real names over time, as SVG: a panel for each fault and a line for each policy.

use std::fmt::{self, Write};

use super::Comparison;
use super::table::title;

const COLUMNS: usize = 3;
const PANEL: (usize, usize) = (310, 190);
const PLOT: (f64, f64) = (250.0, 120.0);

/// Lines differ by dash as well as by colour.
fn stroke(policy: &str) -> &'static str {
    match policy {
        "adaptive" => r##"stroke="#0b62c4" stroke-width="2.5""##,
        "classic" => r##"stroke="#c2540a" stroke-width="2" stroke-dasharray="7 3""##,
        "failure-rate" => r##"stroke="#8a3ea8" stroke-width="2" stroke-dasharray="9 3 2 3""##,
        _ => r##"stroke="#555" stroke-width="2" stroke-dasharray="2 3""##,
    }
}

pub fn draw(comparison: &Comparison) -> Result<String, fmt::Error> {
    let (width, height) = (COLUMNS * PANEL.0 + 10, comparison.faults.len().div_ceil(COLUMNS) * PANEL.1 + 50);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#222">
<title>Share of greetings with the real name over time, by fault and policy</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="14" y="26" font-size="14" font-weight="bold">Real names; the fault is shaded</text>
"##
    );
    for (index, (policy, _)) in comparison.rows.iter().enumerate() {
        let x = 360 + index * 140;
        writeln!(
            svg,
            r#"<path d="M{x} 22h32" {}/><text x="{}" y="26">{policy}</text>"#,
            stroke(policy),
            x + 38
        )?;
    }
    for index in 0..comparison.faults.len() {
        writeln!(
            svg,
            r#"<g transform="translate({} {})">"#,
            index % COLUMNS * PANEL.0 + 50,
            index / COLUMNS * PANEL.1 + 75
        )?;
        draw_panel(&mut svg, comparison, index)?;
        svg.push_str("</g>\n");
    }
    Ok(svg + "</svg>\n")
}

fn draw_panel(svg: &mut String, Comparison { plan, faults, rows }: &Comparison, index: usize) -> fmt::Result {
    let (width, height) = PLOT;
    let x = |seconds: f64| seconds / plan.total().as_secs_f64() * width;
    let y = |percent: f64| height * (1.0 - percent / 100.0);
    writeln!(svg, r#"<text y="-12" font-weight="bold">{}</text>"#, title(faults[index], plan.rate))?;
    let (begins, lasts) = (x(plan.before.as_secs_f64()), x(plan.lasts.as_secs_f64()));
    writeln!(svg, r##"<rect x="{begins:.1}" width="{lasts:.1}" height="{height}" fill="#f1efe9"/>"##)?;
    for percent in [0.0, 50.0, 100.0] {
        let y = y(percent);
        writeln!(
            svg,
            r##"<path d="M0 {y}h{width}" stroke="#d5d5d5"/><text x="-6" y="{}" text-anchor="end">{percent}%</text>"##,
            y + 4.0
        )?;
    }
    writeln!(
        svg,
        r#"<text y="{0}">0</text><text x="{width}" y="{0}" text-anchor="end">{1} s</text>"#,
        height + 18.0,
        plan.total().as_secs()
    )?;
    for (policy, figures) in rows {
        let seconds = figures[index].real_percent_by_second.iter().enumerate();
        let points: Vec<_> = seconds
            .filter_map(|(second, real)| Some(format!("{:.1},{:.1}", x(second as f64 + 0.5), y((*real)?))))
            .collect();
        writeln!(
            svg,
            r#"<polyline points="{}" fill="none" stroke-linejoin="round" {}/>"#,
            points.join(" "),
            stroke(policy)
        )?;
    }
    Ok(())
}
