//! Rate limits and proxies, on loopback servers only.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use support::Cache;
use support::loopback::{Reply, Server};

fn download(url: &str) -> anyhow::Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    Cache::online(folder.path(), Duration::from_secs(10)).read(
        "file",
        url,
        |bytes| Ok(bytes.into()),
    )
}

/// A server that gives `reply` for its first seconds, and then the file.
fn limited(seconds: f64, reply: impl Fn() -> Reply + Send + 'static) -> Server {
    let first = std::sync::OnceLock::new();
    Server::start(move |_| {
        match first.get_or_init(Instant::now).elapsed().as_secs_f64() < seconds {
            true => reply(),
            false => Reply::Body(b"abc".into()),
        }
    })
}

/// Runs `test` again in a process of its own, with these variables, and returns its standard error.
fn rerun(test: &str, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", test, "--nocapture"]).env_remove("NO_PROXY").env_remove("no_proxy");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_rate_limit_is_waited_out_with_no_request_before_its_time() {
    thread::scope(|scope| {
        for (status, after, requests) in [
            (429, Some("2"), 2..=2),
            (503, Some("2"), 2..=2),
            (429, None, 3..=4),
            (503, Some("Fri, 01 Jan 2021 00:00:00 GMT"), 3..=4),
        ] {
            scope.spawn(move || {
                let server = limited(2.0, move || Reply::Limited(status, after));
                assert_eq!(download(&server.url).unwrap(), b"abc");
                assert!(requests.contains(&server.requests().len()), "{status} {after:?}");
            });
        }
    });
}

#[test]
fn a_wait_is_shown() {
    if let Ok(url) = env::var("SUPPORT_TEST_URL") {
        assert_eq!(download(&url).unwrap(), b"abc");
    } else {
        let server = limited(1.0, || Reply::Limited(429, Some("1")));
        let variables = [("SUPPORT_TEST_URL", &server.url[..]), ("NO_PROXY", "127.0.0.1")];
        let shown = rerun("download::a_wait_is_shown", &variables);
        assert!(shown.contains("429") && shown.contains("waiting 1.0 s"), "{shown}");
    }
}

#[test]
fn a_wait_of_hours_is_an_error_at_once_that_says_how_long() {
    for seconds in ["7200", "18446744073709551615"] {
        let server = Server::start(move |_| Reply::Limited(429, Some(seconds)));
        let message = format!("{:#}", download(&server.url).unwrap_err());
        assert!(message.contains(&format!("try again in {seconds} s")), "{message}");
        assert_eq!(server.requests().len(), 1);
    }
}

#[test]
fn a_server_that_only_fails_gets_three_attempts() {
    let server = Server::start(|_| Reply::Busy);
    assert!(format!("{:#}", download(&server.url).unwrap_err()).contains("503"));
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn a_socks_proxy_in_the_environment_is_used() {
    if let Ok(url) = env::var("SUPPORT_TEST_URL") {
        assert_eq!(download(&url).unwrap(), b"proxied");
    } else {
        let server = Server::start(|_| Reply::Body(b"direct".into()));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("socks5://{}", listener.local_addr().unwrap());
        // It grants the connection, and then answers in the server's place.
        let proxy = thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            let (mut greeting, mut target, mut request) = ([0; 3], [0; 10], Vec::new());
            stream.read_exact(&mut greeting).unwrap();
            stream.write_all(&[5, 0]).unwrap();
            stream.read_exact(&mut target).unwrap();
            stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
            while !request.ends_with(b"\r\n\r\n") {
                let mut byte = [0];
                stream.read_exact(&mut byte).unwrap();
                request.extend(byte);
            }
            stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied").unwrap();
            u16::from_be_bytes([target[8], target[9]])
        });
        let variables = [("SUPPORT_TEST_URL", &server.url[..]), ("ALL_PROXY", &address)];
        rerun("download::a_socks_proxy_in_the_environment_is_used", &variables);
        assert_eq!(format!("http://127.0.0.1:{}", proxy.join().unwrap()), server.url);
        assert!(server.requests().is_empty());
    }
}
