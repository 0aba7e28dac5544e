//! Progress bars. They draw only on a terminal, and vanish when dropped.

use std::{fmt::Display, sync::LazyLock, thread, time::Duration};

pub use indicatif::ProgressBar;
use indicatif::{MultiProgress, ProgressFinish, ProgressStyle};

/// Gives each of the bars that show at one time a line of its own.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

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

/// Clears the bars while `print` writes, so that they overwrite none of it.
pub fn suspend(print: impl FnOnce()) {
    BARS.suspend(print);
}

/// Writes a line to standard error, above the bars.
pub fn note(line: impl Display) {
    suspend(|| eprintln!("{line}"));
}

/// Shows on `bar` what is being done. Without a terminal that is one line on standard error.
pub fn announce(bar: &ProgressBar, message: String) {
    if BARS.is_hidden() {
        eprintln!("{message}");
    }
    bar.set_message(message);
}

/// Sleeps, and shows why and for how long. Without a terminal that is one line on standard error.
pub fn wait(reason: &str, time: Duration) {
    let spinner = spinner("");
    announce(&spinner, format!("{reason}: waiting {:.1} s", time.as_secs_f64()));
    thread::sleep(time);
}

fn styled(bar: ProgressBar, template: &str, message: impl Into<String>) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    BARS.add(bar)
        .with_style(style)
        .with_message(message.into())
        .with_finish(ProgressFinish::AndClear)
}
