use std::process::ExitCode;

/// A large cluster is a million small objects of a few sizes, for which the system's allocator needs a seventh more memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The work is mostly waiting, so one thread is enough. The controller starts a second for planning.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // By default, freed pages of lists and answers would stay resident for a second, and add up.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    // It fails only if a provider is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    pvc_tagger::cli::main().await
}
