//! From rmcp's requests to calls, each on a thread of its own.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelTaskParams, CreateTaskResult, GetTaskParams,
    GetTaskResult, Implementation, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam,
    ServerCapabilities, ServerConfig, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::watch;

use super::call::{Call, Caller};
use super::leases::Leases;
use super::reply::Reply;
use super::tasks;
use super::tools::{self, Effect};
use crate::job::Host;
use crate::os::Identity;
use crate::render::words;
use crate::store::{Selection, Store};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

type Request = RequestContext<RoleServer>;

pub struct Server {
    owner: Identity,
    has_shell: bool,
    leases: Arc<Leases>,
    input_has_ended: watch::Receiver<()>,
}

impl Server {
    pub fn new(owner: Identity, has_shell: bool, input_has_ended: watch::Receiver<()>) -> Self {
        let leases = Arc::<Leases>::default();
        // An earlier server's jobs. Codex has a server for each thread, which only a call names.
        let running = Store::read().and_then(|store| store.running(Selection::All)).unwrap_or_default();
        leases.hold(running.iter().filter(|job| job.scope.owner == owner && job.scope.host != Host::Codex));
        Self { owner, has_shell, leases, input_has_ended }
    }

    /// `may_wait` marks work that is given up when the host closes our input.
    async fn perform<T: Send + 'static>(
        &self,
        request: &Request,
        may_wait: bool,
        work: impl FnOnce(&Call) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, ErrorData> {
        let internal = |error: &dyn std::fmt::Display| ErrorData::internal_error(error.to_string(), None);
        let (abandoned, _awaited) = std::io::pipe().map_err(|error| internal(&error))?;
        let (caller, leases) = (Caller::of(self.owner, request), self.leases.clone());
        let done = tokio::task::spawn_blocking(move || {
            // Without the store a command still runs.
            let store = Store::open().or_else(|_| Store::in_memory())?;
            if caller.scope.host == Host::Codex {
                leases.hold(&store.running(Selection::Scope(&caller.scope))?);
            }
            work(&Call { caller, store, leases, abandoned })
        });
        let mut input_has_ended = self.input_has_ended.clone();
        tokio::select! {
            done = done => done.map_err(|error| internal(&error))?.map_err(|error| ErrorData::invalid_params(words::shorten(&format!("{error:#}"), 1000), None)),
            () = request.ct.cancelled() => Err(internal(&"the call was cancelled")),
            _ = input_has_ended.changed(), if may_wait => Err(internal(&"the server is closing")),
            never = send_progress(request) => match never {},
        }
    }
}

async fn send_progress(request: &Request) -> std::convert::Infallible {
    let Some(token) = request.meta.get_progress_token() else { return std::future::pending().await };
    let mut waited = Duration::ZERO;
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        waited += PROGRESS_INTERVAL;
        let progress = ProgressNotificationParam::new(token.clone(), waited.as_secs_f64());
        // If the host has gone, the end of our input says so.
        let _ = request
            .peer
            .notify_progress(progress.with_message(format!("waited {}s", waited.as_secs())))
            .await;
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tasks().build())
            .with_server_info(Implementation::new("tend", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            tools::offers(self.has_shell).map(|offer| (offer.describe)()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let offer =
            tools::offers(self.has_shell).find(|offer| offer.name == params.name).ok_or_else(|| {
                let names: Vec<_> = tools::offers(self.has_shell).map(|offer| offer.name).collect();
                let name = words::line(&params.name, 80);
                ErrorData::invalid_params(
                    format!("there is no tool {name}; use one of {}", names.join(", ")),
                    None,
                )
            })?;
        let may_wait = matches!(offer.effect, Effect::Waits | Effect::RunsCommands);
        self.perform(&request, may_wait, move |call| {
            let ran = (offer.run)(params.arguments.unwrap_or_default(), call);
            let mut reply = ran.unwrap_or_else(|error| Reply::failure(&error));
            if let Some(job) = reply.shown.as_ref().filter(|_| reply.is_new && call.caller.takes_tasks) {
                return Ok(CallToolResponse::Task(CreateTaskResult::new(tasks::describe(job))));
            }
            if !call.is_abandoned() {
                // What cannot be taken from the inbox now stays there for the next reply.
                let _ = reply.add_unread(call);
            }
            Ok(reply.into_result().into())
        })
        .await
    }

    async fn get_task(&self, params: GetTaskParams, request: Request) -> Result<GetTaskResult, ErrorData> {
        self.perform(&request, false, move |call| tasks::get(call, &params.task_id).map(GetTaskResult::new))
            .await
    }

    /// No task of ours asks for input, so there is none to take.
    async fn update_task(&self, params: UpdateTaskParams, request: Request) -> Result<(), ErrorData> {
        self.perform(&request, false, move |call| call.job(&params.task_id).map(drop)).await
    }

    async fn cancel_task(&self, params: CancelTaskParams, request: Request) -> Result<(), ErrorData> {
        self.perform(&request, false, move |call| tasks::cancel(call, &params.task_id)).await
    }
}
