//! Runs the tutorial against a real API server and a simulated AWS, all on loopback.

use anyhow::{Result, ensure};
use clap::Parser;
use pvc_tagger_testbed::demo::{Demo, steps};
use pvc_tagger_testbed::reaper;

/// Shows pvc-tagger at work against a real API server and a simulated AWS, all on this machine.
#[derive(Parser)]
#[command(name = "scripts/demo", bin_name = "scripts/demo")]
struct Options {
    /// Only start everything, for you to follow docs/tutorial.md until Ctrl-C
    #[arg(long)]
    keep: bool,
}

fn main() {
    let options = Options::parse();
    reaper::main(|| play(options.keep))
}

fn play(keep: bool) -> Result<()> {
    let binary = std::env::current_exe()?.with_file_name("pvc-tagger");
    ensure!(
        binary.exists(),
        "{} is not built; scripts/demo builds it",
        binary.display()
    );
    println!("Starting etcd, kube-apiserver, a simulated AWS and the controller on loopback");
    let demo = Demo::start(&binary)?;
    if keep {
        return keep_running(&demo);
    }
    let mut heading = "";
    for step in steps() {
        if std::mem::replace(&mut heading, step.heading) != step.heading {
            println!("\n== {heading}");
        }
        println!("\n$ {}", step.commands.trim_end().replace('\n', "\n  "));
        print!("{}", demo.run(&step)?);
    }
    println!(
        "\nDone. To try these steps yourself, run scripts/demo --keep and follow docs/tutorial.md."
    );
    Ok(())
}

fn keep_running(demo: &Demo) -> Result<()> {
    println!(
        "\nRunning until Ctrl-C. Paste this into another terminal, and follow docs/tutorial.md:\n"
    );
    for (name, value) in demo.environment("$PATH")? {
        println!("  export {name}=\"{value}\"");
    }
    println!("  cd '{}'", demo.directory().display());
    println!(
        "\nThe controller's log is {}, and its metrics are at {}.",
        demo.controller.log_path().display(),
        demo.controller.metrics_url()
    );
    loop {
        std::thread::park();
    }
}
