//! Keeps what graphics drivers print off the terminal.

use std::io::Read;

use gag::BufferRedirect;

/// Holds back the process's standard error while it lives, and lets it through after a panic.
///
/// WGPU loads every installed driver to list the adapters, and those that find no card or no
/// display say so there.
pub(crate) struct Hush(Option<BufferRedirect>);

impl Hush {
    /// Does nothing inside another, or where there is no room for a temporary file.
    pub fn new() -> Self {
        Self(BufferRedirect::stderr().ok())
    }

    /// What has been held back since the last call.
    pub fn held(&mut self) -> String {
        let mut bytes = Vec::new();
        match self.0.as_mut().map(|buffer| buffer.read_to_end(&mut bytes)) {
            Some(Ok(_)) => String::from_utf8_lossy(&bytes).into(),
            _ => String::new(),
        }
    }
}

impl Drop for Hush {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let held = self.held();
            self.0 = None;
            eprint!("{held}");
        }
    }
}
