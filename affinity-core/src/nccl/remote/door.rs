//! A listening socket that lets in only those who have the id.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::wire::{self, Hello, Message, PATIENCE, Secret};
use crate::base::threads::spawn;

/// A rank speaks as soon as it has connected, and a silent stranger holds the others up for this long.
const GREETING: Duration = Duration::from_secs(2);

/// Its thread and its socket go when it drops.
pub(super) struct Door {
    address: SocketAddr,
    is_closed: Arc<AtomicBool>,
}

impl Door {
    /// Gives `admit` each connection that begins with the secret, one after another.
    pub(super) fn open(
        listener: TcpListener,
        secret: Secret,
        mut admit: impl FnMut(TcpStream, Hello) + Send + 'static,
    ) -> Option<Self> {
        let (address, is_closed) = (listener.local_addr().ok()?, Arc::new(AtomicBool::new(false)));
        let must_close = is_closed.clone();
        spawn("nccl door", move || {
            for stream in listener.incoming().take_while(|_| !must_close.load(Ordering::SeqCst)) {
                let Ok(stream) = stream else {
                    // The process may be out of file descriptors for a while.
                    thread::sleep(GREETING / 100);
                    continue;
                };
                if wire::prepare(&stream, GREETING).is_ok()
                    && let Some(Message::Hello(hello)) =
                        wire::receive(&stream, usize::MAX, || false)
                    && hello.secret == secret
                    && stream.set_write_timeout(Some(PATIENCE)).is_ok()
                {
                    admit(stream, hello);
                }
            }
        })
        .ok()?;
        Some(Self { address, is_closed })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.is_closed.store(true, Ordering::SeqCst);
        // Only a connection wakes a thread that waits for one.
        drop(TcpStream::connect_timeout(&self.address, GREETING));
    }
}
