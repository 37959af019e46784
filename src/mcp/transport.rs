//! MCP's lines on standard input and output. rmcp's own transport leaves a line that is not JSON,
//! and an oversized request whose id comes last, without any answer.

use std::io::{self, BufRead, Read, Write};

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ErrorData, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::{mpsc, watch};

use crate::job::limits::MESSAGE_BYTES;

pub struct Stdio(mpsc::Receiver<ClientJsonRpcMessage>);

impl Stdio {
    /// The second part's sender goes when the input ends.
    pub fn open() -> io::Result<(Self, watch::Receiver<()>)> {
        let (sender, messages) = mpsc::channel(1);
        let (is_open, has_ended) = watch::channel(());
        std::thread::Builder::new().spawn(move || {
            let _is_open = is_open;
            let mut input = io::stdin().lock();
            while let Ok(Some(line)) = read(&mut input, MESSAGE_BYTES) {
                let is_passed_on = match line {
                    Line::Message(message) => sender.blocking_send(*message).is_ok(),
                    Line::Refused(error, id) => write(&ServerJsonRpcMessage::error(error, id)).is_ok(),
                    Line::Ignored => true,
                };
                if !is_passed_on {
                    break;
                }
            }
        })?;
        Ok((Self(messages), has_ended))
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, item: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write(&item))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write(message: &ServerJsonRpcMessage) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    io::stdout().write_all(&line)
}

enum Line {
    Message(Box<ClientJsonRpcMessage>),
    Refused(ErrorData, Option<RequestId>),
    /// A blank line, a bad notification, or a response, since we ask nothing.
    Ignored,
}

/// What decides who hears of a bad message.
#[derive(Deserialize)]
struct Outline {
    id: Option<serde_json::Value>,
    method: Option<IgnoredAny>,
    result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

/// `None` at the end of the input.
fn read(input: &mut impl BufRead, limit: usize) -> io::Result<Option<Line>> {
    let mut start = Vec::new();
    if input.take(limit as u64).read_until(b'\n', &mut start)? == 0 {
        return Ok(None);
    }
    if start.len() < limit || start.ends_with(b"\n") {
        return Ok(Some(parse(start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start))));
    }
    let mut rest = RestOfLine { input, has_ended: false };
    let outline = serde_json::from_reader(io::BufReader::new(start.chain(&mut rest)));
    io::copy(&mut rest, &mut io::sink())?;
    Ok(Some(refuse(outline.ok(), format!("the message is above the limit of {limit} bytes"))))
}

fn parse(line: &[u8]) -> Line {
    if line.trim_ascii().is_empty() {
        return Line::Ignored;
    }
    match serde_json::from_slice(line) {
        Ok(message @ (ClientJsonRpcMessage::Request(_) | ClientJsonRpcMessage::Notification(_))) => {
            Line::Message(Box::new(message))
        }
        Err(error) if !error.is_data() => {
            Line::Refused(ErrorData::parse_error(error.to_string(), None), None)
        }
        Ok(_) | Err(_) => {
            refuse(serde_json::from_slice(line).ok(), "this is not a JSON-RPC 2.0 request".into())
        }
    }
}

fn refuse(outline: Option<Outline>, cause: String) -> Line {
    let id = match outline {
        Some(
            Outline { id: None, method: Some(_), .. }
            | Outline { result: Some(_), .. }
            | Outline { error: Some(_), .. },
        ) => {
            return Line::Ignored;
        }
        outline => outline.and_then(|outline| serde_json::from_value(outline.id?).ok()),
    };
    Line::Refused(ErrorData::invalid_request(cause, None), id)
}

struct RestOfLine<'a, R> {
    input: &'a mut R,
    has_ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let mut waiting = self.input.fill_buf()?;
        waiting = memchr::memchr(b'\n', waiting).map_or(waiting, |end| &waiting[..=end]);
        let length = waiting.read(buffer)?;
        self.input.consume(length);
        self.has_ended = buffer[..length].ends_with(b"\n");
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_line_disturbs_the_next(line in r#"(\{|\}|\[|"id":|"|7|,|\x00|é| {1,60}|x{1,60}){0,8}"#, chunk in 1..40_usize) {
            let text = format!("{line}\n{{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}}\n");
            let mut input = io::BufReader::with_capacity(chunk, text.as_bytes());
            prop_assert!(matches!(read(&mut input, 64)?, Some(Line::Refused(..) | Line::Ignored)));
            prop_assert!(matches!(read(&mut input, 64)?, Some(Line::Message(_))));
            prop_assert!(read(&mut input, 64)?.is_none());
        }
    }
}
