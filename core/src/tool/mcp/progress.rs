//! Turns a server's progress notifications into tool updates.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ProgressToken, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;

use super::translate;
use crate::callback::Context;
use crate::vocabulary::json;

/// The calls in flight on one connection.
#[derive(Clone, Default)]
pub(super) struct Calls(Arc<Mutex<HashMap<ProgressToken, Context>>>);

/// The call gets updates for as long as this lives.
pub(super) struct Following<'a>(&'a Calls, ProgressToken);

/// Reads progress off the transport. rmcp runs each handler as a task, so those see it out of order or too late.
pub(super) struct Watched<T>(pub T, pub Calls);

impl Calls {
    pub fn follow(&self, token: ProgressToken, call: Context) -> Following<'_> {
        self.0.lock().insert(token.clone(), call);
        Following(self, token)
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&self.1);
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Watched<T> {
    type Error = T::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        if let ServerJsonRpcMessage::Notification(notice) = &message
            && let ServerNotification::ProgressNotification(progress) = &notice.notification
        {
            let call = self.1.0.lock().get(&progress.params.progress_token).cloned();
            call.inspect(|call| call.update(json::to_value(translate::progress(&progress.params))));
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.0.close()
    }
}
