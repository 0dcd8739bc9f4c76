// One entry for each operation. `tests/header.rs` reads this file too, so it holds nothing else.

operations! {
    /// Starts a run, or joins a queue if the session is busy.
    /// Options: `streamingBehavior` ("steer", "followUp" or "now"), `images`, `documents`, `messageId`.
    midrun_session_submit(text: Text, options: Text) -> disposition: Out<Disposition>,
    /// The future gives `{disposition}`, as do those of steer and follow_up.
    midrun_handle_submit {
        Operation::Prompt(convert(user_input(text, options, &["streamingBehavior"])?)?)
    }

    /// As midrun_session_submit, with a future that gives the outcome. The option `output`, `{schema, retries?}`, asks for
    /// a validated value at "/output".
    midrun_session_prompt(text: Text, options: Text) -> future: Out<*mut Future>,
    /// Cancelling the future leaves the run alone.
    midrun_handle_prompt {
        let mut fields = user_input(text, options, &["streamingBehavior", "output"])?;
        let output = convert(fields.shift_remove("output").unwrap_or_default())?;
        Operation::Run { input: convert(fields)?, output }
    }

    /// Queues a message for the end of the current turn. With the option `now`, it ends that turn at once.
    /// Other options: `images`, `documents`, `messageId`.
    midrun_session_steer(text: Text, options: Text) -> disposition: Out<Disposition>, midrun_handle_steer {
        Operation::Steer(convert(user_input(text, options, &["now"])?)?)
    }

    /// Queues a message for when there is no other work. Options: `images`, `documents`, `messageId`.
    midrun_session_follow_up(text: Text, options: Text) -> disposition: Out<Disposition>, midrun_handle_follow_up {
        Operation::FollowUp(convert(user_input(text, options, &[])?)?)
    }

    /// Queues a notice from the program. Options: `deliverAs`, `triggerTurn`, `urgent`, `customType`. `id` is a string.
    midrun_session_send_message(text: Text, options: Text) -> id: Out<*mut Data>, midrun_handle_send_message {
        let known = ["deliverAs", "triggerTurn", "urgent", "customType"];
        Operation::SendMessage(convert(with_text("text", text, options, &known)?)?)
    }

    /// Runs from the transcript and the queues as they stand. The future gives the outcome.
    midrun_session_resume() -> future: Out<*mut Future>, midrun_handle_resume {
        Operation::Resume {}
    }

    /// Answers a call that waits: `{approve: true, input?}` or `{approve: false, reason?}` for an approval, and `{result}`
    /// or `{error}` for an external tool. The future gives the outcome of the next settlement.
    midrun_session_resolve_call(tool_call_id: Text, answer: Text) -> future: Out<*mut Future>,
    midrun_handle_resolve_call {
        let tool_call_id = tool_call_id.string("tool_call_id")?;
        Operation::ResolveCall { tool_call_id, answer: convert(answer.json("answer")?)? }
    }

    /// Cancels one running or detached call, and lets the run go on. The future ends with the call.
    midrun_session_stop_call(tool_call_id: Text) -> future: Out<*mut Future>, midrun_handle_stop_call {
        Operation::StopCall { tool_call_id: tool_call_id.string("tool_call_id")? }
    }

    /// Stops the run. Queued messages continue in a new one, unless `keep_queued`. The future ends with the stopped run.
    midrun_session_abort(keep_queued: bool) -> future: Out<*mut Future>, midrun_handle_abort {
        Operation::Abort { queued: keep_queued.then_some(AbortMode::Keep) }
    }

    /// Clears the queues and aborts, as one step. `cleared` is as for midrun_session_clear_queue.
    midrun_session_interrupt() -> cleared: Out<*mut Data>, midrun_handle_interrupt {
        Operation::Interrupt {}
    }

    /// Empties both queues. `cleared` is `{steering: [texts], followUp: [texts], images?, documents?}`.
    midrun_session_clear_queue() -> cleared: Out<*mut Data>, midrun_handle_clear_queue {
        Operation::ClearQueue {}
    }

    /// Replaces the text of a queued message.
    midrun_session_edit_queued(id: Text, text: Text), midrun_handle_edit_queued {
        Operation::EditQueued { message_id: id.string("id")?, message: text.string("text")? }
    }

    /// Moves a queued message to "steering", "followUp" or "now". An index past the end puts it last. So does SIZE_MAX,
    /// but with it a steer that is moved to "now" keeps its place.
    midrun_session_move_queued(id: Text, queue: Name, index: usize), midrun_handle_move_queued {
        let index = Some(index).filter(|&index| index != usize::MAX);
        Operation::MoveQueued { message_id: id.string("id")?, queue: queue.parse("queue")?, index }
    }

    /// Takes one message back. `withdrawn` is `{text, images?, documents?}`.
    midrun_session_withdraw_queued(id: Text) -> withdrawn: Out<*mut Data>, midrun_handle_withdraw_queued {
        Operation::WithdrawQueued { message_id: id.string("id")? }
    }

    /// Summarizes the older part of an idle session's conversation. `instructions` is optional.
    /// The future gives `{summary, tokensBefore, ...}`.
    midrun_session_compact(instructions: Text) -> future: Out<*mut Future>, midrun_handle_compact {
        Operation::Compact { custom_instructions: instructions.optional_string("instructions")? }
    }

    /// Drops that message of the user's and all after it. `message` is `{text, images?, documents?}`.
    midrun_session_rewind(message_id: Text) -> message: Out<*mut Data>, midrun_handle_rewind {
        Operation::Rewind { message_id: message_id.string("message_id")? }
    }

    /// Applies from the next request.
    midrun_session_set_system_prompt(text: Text), midrun_handle_set_system_prompt {
        Operation::SetSystemPrompt { system_prompt: text.string("text")? }
    }

    /// Withdraws a tool from the next request on.
    midrun_session_remove_tool(name: Name), midrun_handle_remove_tool {
        Operation::RemoveTool { name: name.read("name")?.into() }
    }

    /// Replaces the budget with `{tokens?, costUsd?}`. MIDRUN_NONE sets no limit.
    midrun_session_set_budget(budget: Text), midrun_handle_set_budget {
        Operation::SetBudget { budget: budget.typed_options("budget")? }
    }

    /// As midrun_session_wait, as a future.
    midrun_session_settled() -> future: Out<*mut Future>, midrun_handle_settled {
        Operation::Settled {}
    }
}
