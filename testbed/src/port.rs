//! Loopback ports for child processes, which cannot be handed a bound socket.

use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

/// Below the ports that kernels give to outgoing connections.
const RANGE: Range<u32> = 20_000..32_000;

/// A free TCP port. Holding the UDP port of the same number keeps other testbeds on this machine off it.
pub struct Port {
    number: u16,
    _reservation: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        static TRIED: AtomicU32 = AtomicU32::new(0);
        let start = std::process::id().wrapping_mul(997);
        let candidates = RANGE.map(|_| {
            let offset = start.wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
            (RANGE.start + offset % (RANGE.end - RANGE.start)) as u16
        });
        candidates
            .into_iter()
            .find_map(Self::try_reserve)
            .expect("a free loopback port")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let reservation = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self {
            number,
            _reservation: reservation,
        })
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(formatter)
    }
}
