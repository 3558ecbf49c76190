use std::process::ExitCode;

// One thread is enough, and cheaper: the work is waiting, and planning yields every few milliseconds.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // It fails only if a provider is installed already.
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    pvc_tagger::cli::main().await
}
