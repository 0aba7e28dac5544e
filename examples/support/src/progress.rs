//! Progress bars. They draw only on a terminal, and vanish when dropped.

use std::time::Duration;

pub use indicatif::ProgressBar;
use indicatif::{ProgressFinish, ProgressStyle};

/// A bar for `length` pieces of work.
pub fn bar(message: impl Into<String>, length: usize) -> ProgressBar {
    styled(ProgressBar::new(length as u64), "{msg:32} {wide_bar} {pos}/{len} {elapsed}", message)
}

/// A spinner for work of unknown length.
pub fn spinner(message: impl Into<String>) -> ProgressBar {
    let spinner = styled(ProgressBar::new_spinner(), "{msg} {spinner} {elapsed}", message);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

fn styled(bar: ProgressBar, template: &str, message: impl Into<String>) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    bar.with_style(style).with_message(message.into()).with_finish(ProgressFinish::AndClear)
}
