//! The one async runtime behind the testbed's blocking API.
//!
//! Servers and connection pools are shared between tests, so they cannot live on any one test's runtime.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .enable_all()
        .build()
        .expect("the runtime starts")
});

/// The runtime on which fakes serve.
pub fn runtime() -> &'static Runtime {
    &RUNTIME
}

/// Runs a future to its end. Panics when called from async code.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
