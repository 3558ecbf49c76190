//! The sections of `--help`. They decide how a flag is shown, and nothing about what it does.
//!
//! The flags of the last three come from several types, so each states its place with `display_order`.

use clap::Arg;

pub const TAGS: &str = "Tags";
pub const SAFETY: &str = "Safety";
pub const VOLUMES: &str = "Volumes";
pub const CLUSTER: &str = "Cluster";
pub const CLOUD: &str = "Cloud";
pub const CONTROLLER: &str = "Controller";

const ONLY_FOR_WRITING: [&str; 3] = ["cloud-write-rate", "api-concurrency", "record-ownership"];
/// They decide what is held or removed, or concern resources that no manifest of a claim has.
const ONLY_FOR_LIVE_VOLUMES: [&str; 9] = [
    "dry-run",
    "hold-changes",
    "remove-tags",
    "watch-namespace",
    "tag-snapshots",
    "lifecycle-tags",
    "unused-after",
    "tag-released-volumes",
    "tag-other-snapshots",
];

pub fn is_about_lease(command: &str) -> bool {
    matches!(command, "status" | "approve" | "pause" | "resume")
}

/// Whether `flag` makes a difference to `command`. One that does not is accepted, and left out of the help.
pub fn has_effect(flag: &Arg, command: &str) -> bool {
    let (Some(heading), Some(name)) = (flag.get_help_heading(), flag.get_long()) else {
        return true;
    };
    let writes = matches!(command, "apply" | "untag");
    match (command, heading) {
        (_, CONTROLLER) => false,
        ("doctor", _) => true,
        _ if name == "dry-run" => writes || matches!(command, "approve" | "pause" | "resume"),
        _ if ONLY_FOR_WRITING.contains(&name) => writes,
        _ if is_about_lease(command) => heading == CLUSTER,
        // The cloud decides which tags are valid, so it matters offline too.
        ("render", CLUSTER | CLOUD) => name == "cloud",
        ("render", _) => !ONLY_FOR_LIVE_VOLUMES.contains(&name),
        ("inventory", TAGS | SAFETY | VOLUMES) => {
            matches!(name, "watch-namespace" | "tag-efs-file-systems" | "sources")
        }
        ("untag", TAGS | SAFETY | VOLUMES) => {
            matches!(
                name,
                "annotation-prefix"
                    | "watch-namespace"
                    | "lifecycle-tags"
                    | "allow-tags"
                    | "allow-all-tags"
                    | "protect-tags"
            )
        }
        ("audit", _) => !matches!(name, "hold-changes" | "tag-other-snapshots"),
        _ => true,
    }
}
