//! A loopback HTTP server that can misbehave, for the tests of downloads.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

/// What the server does with a request.
pub enum Reply {
    /// Sends these bytes.
    Body(Vec<u8>),
    /// Points to this path.
    Redirect(&'static str),
    /// Answers 404.
    NotFound,
    /// Answers 503.
    Busy,
    /// Answers with this status, and this `Retry-After` if there is one.
    Limited(u16, Option<&'static str>),
    /// Promises more than it sends, and hangs up.
    Truncated,
    /// Promises more than it sends, and waits for the client to hang up.
    Stalled,
}

/// A server on a free port of 127.0.0.1.
pub struct Server {
    /// Its address, without a path.
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// Answers each path as `reply` says, until the process ends.
    pub fn start(reply: impl Fn(&str) -> Reply + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = request[0].split(' ').nth(1).unwrap();
                log.lock().unwrap().push(path.to_owned());
                // The client may be gone, which is no fault of the test.
                answer(stream, reply(path)).ok();
            }
        });
        Self { url, requests }
    }

    /// The paths that were asked for so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(mut stream: TcpStream, reply: Reply) -> std::io::Result<()> {
    let (status, length, body) = match &reply {
        Reply::Body(body) => ("200 OK".to_owned(), body.len(), &body[..]),
        Reply::Redirect(path) => (format!("302 Found\r\nLocation: {path}"), 0, &[][..]),
        Reply::NotFound => ("404 Not Found".to_owned(), 0, &[][..]),
        Reply::Busy => ("503 Service Unavailable".to_owned(), 0, &[][..]),
        Reply::Limited(status, after) => {
            let header = after.map(|after| format!("\r\nRetry-After: {after}"));
            (format!("{status} Not Now{}", header.unwrap_or_default()), 0, &[][..])
        }
        Reply::Truncated | Reply::Stalled => ("200 OK".to_owned(), 100, &b"part"[..]),
    };
    write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n")?;
    stream.write_all(body)?;
    if let Reply::Stalled = reply {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
