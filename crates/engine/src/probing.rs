//! Which of the resources that may not be read are tried again at a resync. Trying all would fill the cloud's audit
//! log with refusals, so they take turns until one of them can be read.

const PER_PASS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probing {
    /// Those from this position on, among the ones that may not be read.
    Sample(usize),
    /// The permission has changed, so the next pass is due at once.
    AllNext,
    All,
}

impl Probing {
    pub fn begin_pass(&mut self) {
        *self = match *self {
            Self::AllNext => Self::All,
            Self::All => Self::Sample(0),
            sample @ Self::Sample(_) => sample,
        };
    }

    pub fn includes(self, position: usize) -> bool {
        match self {
            Self::Sample(first) => (first..first + PER_PASS).contains(&position),
            Self::AllNext | Self::All => true,
        }
    }

    /// Returns whether some were left out of the pass.
    pub fn end_pass(&mut self, unreadable: usize) -> bool {
        let Self::Sample(first) = self else {
            return false;
        };
        *first = if *first + PER_PASS < unreadable {
            *first + PER_PASS
        } else {
            0
        };
        unreadable > PER_PASS
    }
}
