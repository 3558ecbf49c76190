//! A pipe for a program's log that nobody reads, as when a node's log collector hangs.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::thread;

/// Keep it for as long as the program runs: without the reading end, writes fail instead of blocking.
pub struct UnreadPipe {
    _reader: PipeReader,
    writer: PipeWriter,
}

impl UnreadPipe {
    pub fn open() -> Self {
        let (reader, writer) = io::pipe().expect("a pipe");
        Self {
            _reader: reader,
            writer,
        }
    }

    pub(crate) fn writer(&self) -> PipeWriter {
        self.writer.try_clone().expect("a pipe can be shared")
    }

    /// Takes up the room that is left, so that the program's next lines block.
    pub fn fill(&self) {
        let mut writer = self.writer();
        // The thread blocks once the pipe is full, and ends when the reading end closes.
        thread::spawn(move || while writer.write_all(&[b'\n'; 4096]).is_ok() {});
    }
}
