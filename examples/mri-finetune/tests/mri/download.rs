//! The downloader, against loopback servers only.

use std::sync::Mutex;
use std::{fs, net::TcpListener, time::Duration};

use mri_finetune::{Args, run};
use support::loopback::{Reply, Server};
use support::{Cache, checksum};

use crate::common::{Workspace, assert_fails, variable};

const CONTENT: &[u8] = b"abc";
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const PATIENCE: Duration = Duration::from_secs(10);

#[test]
fn a_file_is_fetched_once_through_redirects_and_again_if_damaged() {
    assert_eq!(checksum(CONTENT), SHA256);
    let server = Server::start(|path| match path {
        "/file" => Reply::Redirect("/moved"),
        _ => Reply::Body(CONTENT.into()),
    });
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::online(folder.path(), PATIENCE);
    let get = || cache.get("sub/file", &format!("{}/file", server.url), SHA256).unwrap();

    assert_eq!(fs::read(get()).unwrap(), CONTENT);
    fs::write(get(), "ab").unwrap();
    assert_eq!(server.requests(), ["/file", "/moved"]);
    assert_eq!(fs::read(get()).unwrap(), CONTENT);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn a_busy_server_and_a_broken_connection_are_tried_again() {
    let replies = Mutex::new(vec![Reply::Body(CONTENT.into()), Reply::Truncated, Reply::Busy]);
    let server = Server::start(move |_| replies.lock().unwrap().pop().unwrap());
    let folder = tempfile::tempdir().unwrap();
    let path = Cache::online(folder.path(), PATIENCE).get("file", &server.url, SHA256).unwrap();
    assert_eq!(fs::read(path).unwrap(), CONTENT);
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_failed_download_names_its_cause_and_leaves_nothing_behind() {
    let server = Server::start(|path| match path {
        "/truncated" => Reply::Truncated,
        "/wrong" => Reply::Body(b"abd".into()),
        "/stalled" => Reply::Stalled,
        _ => Reply::NotFound,
    });
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (url, patience, cause) in [
        (format!("{}/truncated", server.url), PATIENCE, "cannot download"),
        (format!("{}/wrong", server.url), PATIENCE, "checksum"),
        (format!("{}/absent", server.url), PATIENCE, "404"),
        (format!("{}/stalled", server.url), Duration::from_millis(200), "timeout"),
        (format!("http://{closed}/file"), PATIENCE, "refused"),
    ] {
        let cache = Cache::online(folder.path(), patience);
        assert_fails(cache.get("file", &url, SHA256), &[&url, cause]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}

/// A run with nothing on disk, whose both addresses are `server`'s.
fn served(workspace: &Workspace, server: &Server) -> Args {
    Args {
        data: None,
        weights: None,
        offline: false,
        weights_url: server.url.clone(),
        images_url: format!("{}/images/", server.url),
        ..workspace.args("--stage head --optimizer nystrom")
    }
}

#[test]
fn weights_that_cannot_be_had_are_an_error_and_offline_asks_nobody() {
    let (workspace, server) = (Workspace::new(&["a", "b"], 3), Server::start(|_| Reply::NotFound));
    let args = Args { data: Some(workspace.path("data")), ..served(&workspace, &server) };
    assert_fails(run(&Args { offline: true, ..args.clone() }), &["--weights FILE", "--offline"]);
    assert!(server.requests().is_empty());
    assert_fails(run(&args), &["--weights FILE", "404"]);
}

#[test]
fn images_that_cannot_be_had_give_a_run_marked_synthetic_throughout() {
    let (workspace, server) = (Workspace::new(&[], 0), Server::start(|_| Reply::NotFound));
    let weights = Some(workspace.path("weights.safetensors"));
    let report = run(&Args { weights, ..served(&workspace, &server) }).unwrap();
    assert!(report.synthetic && report.images == 253 && report.to_string().contains("synthetic"));
    assert_eq!(report.runs[0].confusion.0.iter().flatten().sum::<usize>(), 76);
    for (file, mark) in [
        ("report.json", "\"synthetic\": true"),
        ("model.bpk", "\"synthetic\":true"),
        ("confusion.svg", "synthetic"),
        ("loss.svg", "synthetic"),
    ] {
        let bytes = fs::read(workspace.path("out").join(file)).unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains(mark), "{file}");
    }
}

#[test]
fn phantoms_never_replace_a_real_model() {
    let workspace = Workspace::new(&["a", "b"], 6);
    let args = || workspace.args("--stage head --optimizer nystrom");
    run(&args()).unwrap();
    let real = fs::read(workspace.path("out/model.bpk")).unwrap();
    assert!(run(&Args { data: None, ..args() }).unwrap().synthetic);
    assert!(fs::read(workspace.path("out/model.bpk")).unwrap() == real);
}

#[test]
#[ignore = "needs MRI_DATA_DIR and RESNET18_WEIGHTS"]
fn the_pinned_files_are_downloaded_and_then_found_offline() {
    let (images, weights) = (variable("MRI_DATA_DIR"), variable("RESNET18_WEIGHTS"));
    let server = Server::start(move |path| {
        let image = path.strip_prefix("/images/").map(|name| images.join(name.replace("%20", " ")));
        fs::read(image.as_ref().unwrap_or(&weights)).map_or(Reply::NotFound, Reply::Body)
    });
    let workspace = Workspace::new(&[], 0);
    let report = run(&served(&workspace, &server)).unwrap();
    assert!(!report.synthetic && report.images == 253);
    assert!(report.runs[0].confusion.accuracy() > 0.7);
    assert_eq!(server.requests().len(), 254);

    let weights = Some(workspace.path("weights.safetensors"));
    let again = run(&Args { offline: true, weights, ..served(&workspace, &server) }).unwrap();
    assert!(!again.synthetic && server.requests().len() == 254);
}
