//! A bar chart in inline SVG. It is laid out in percent, so that its text keeps its size on any screen.

use maud::{Markup, html};
use pvc_tagger_core::model::printable;

use super::figures;
use super::totals::Total;

const MAX_BARS: usize = 8;
const ROW_HEIGHT: usize = 42;

pub struct Bar {
    pub label: String,
    /// The CSS class that colours it.
    pub class: &'static str,
    pub total: Total,
}

/// What the length of a bar stands for.
#[derive(Clone, Copy)]
pub enum Measure {
    Cost,
    /// For a report without any prices.
    Size,
}

impl Measure {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cost => "Monthly cost",
            Self::Size => "Size",
        }
    }

    pub fn of(self, total: Total) -> f64 {
        match self {
            Self::Cost => total.monthly_cost.unwrap_or_default().as_f64(),
            Self::Size => total.gib,
        }
    }

    pub fn text(self, total: Total) -> String {
        match self {
            Self::Cost => figures::money(total.monthly_cost),
            Self::Size => format!("{} GiB", figures::gib(total.gib)),
        }
    }
}

/// Bars beyond the limit become one, so that the chart still adds up to the whole.
pub fn chart(title: &str, mut bars: Vec<Bar>, measure: Measure) -> Markup {
    if bars.len() > MAX_BARS {
        let rest = bars.split_off(MAX_BARS - 1);
        let total = Total::sum(rest.iter().map(|bar| bar.total));
        bars.push(Bar {
            label: format!("{} others", figures::whole(rest.len())),
            class: "unknown",
            total,
        });
    }
    let longest = bars
        .iter()
        .map(|bar| measure.of(bar.total))
        .fold(f64::MIN_POSITIVE, f64::max);
    html! {
        figure.card {
            figcaption { (printable(title)) }
            svg width="100%" height=(bars.len() * ROW_HEIGHT) {
                @for (position, bar) in bars.iter().enumerate() {
                    @let label = printable(&bar.label);
                    @let top = position * ROW_HEIGHT;
                    g {
                        title { (label) ": " (figures::volumes(bar.total.volumes)) }
                        // An inner svg cuts off a label that would run into the figure.
                        svg y=(top) width="66%" height="22" { text y="15" { (label) } }
                        text.figure x="100%" y=(top + 15) text-anchor="end" { (measure.text(bar.total)) }
                        rect.track y=(top + 22) width="100%" height="10" rx="3" {}
                        rect class=(bar.class) y=(top + 22) height="10" rx="3"
                            width=(format!("{:.2}%", 100.0 * measure.of(bar.total) / longest)) {}
                    }
                }
            }
        }
    }
}
