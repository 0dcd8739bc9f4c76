//! Holds the model to the structured output that a prompt asked for.

use serde_json::Value;

use super::activity::Expected;
use super::turn_loop::{Move, Step};
use super::{LoopEffect, Machine, Report};
use crate::store::OutputSchema;
use crate::tool::OutputSpec;
use crate::vocabulary::{Error, ErrorCode, Message, QueueName};

impl OutputSchema {
    /// Without the host's own check, which does not outlive its process.
    pub(super) fn spec(&self) -> Option<OutputSpec> {
        OutputSpec::new(self.schema.clone()).ok().map(|spec| spec.retries(self.retries))
    }
}

impl Machine {
    pub fn expected_output(&self) -> Option<&OutputSpec> {
        self.expected.as_ref().map(|expected| &expected.spec)
    }

    pub fn output(&self) -> Option<[Value; 1]> {
        self.expected.as_ref()?.value.clone().map(|value| [value])
    }

    pub(super) fn restore_expected(&mut self) {
        self.expected = self.ledger.answers.output.as_ref().and_then(|schema| schema.spec()).map(Expected::new);
    }

    /// Looks at what the turn offered: a call that hands in the output, or a plain reply.
    pub(super) fn offer_output(&mut self) -> Move {
        let (Some(spec), Some(reply)) = (self.expected_output().filter(|_| self.may_go_on()), &self.turn.reply) else {
            return Move::Go(Step::Consult);
        };
        let calls: Vec<_> = reply.as_assistant().into_iter().flat_map(|reply| reply.calls()).collect();
        let handed_in = calls.iter().zip(&self.turn.results).rfind(|(call, _)| call.name == OutputSpec::TOOL);
        let answer = match handed_in.map(|(call, result)| (call, &**result)) {
            Some((_, result @ Message::ToolResult(failed))) if failed.is_error => Err(result.text()),
            Some((call, _)) => spec.tool.admit(call.arguments.clone()).map(|arguments| spec.value_of(&arguments)),
            None if calls.is_empty() => {
                return Move::Ask(LoopEffect::ReadOutput { spec: spec.clone(), text: reply.text() }, Step::JudgeOutput);
            }
            None => return Move::Go(Step::Consult),
        };
        self.judge(answer, true)
    }

    pub(super) fn judge_output(&mut self) -> Move {
        match self.report.take() {
            Some(Report::Output(answer)) if self.may_go_on() => self.judge(answer, false),
            _ => Move::Go(Step::Consult),
        }
    }

    /// `told` says that a result already explains a mismatch.
    fn judge(&mut self, answer: Result<Value, String>, told: bool) -> Move {
        // The model will be asked again anyway.
        let more_to_come =
            self.ledger.queues.shown(QueueName::Steering).next().is_some() || !self.ledger.calls.detached().is_empty();
        let Some(expected) = &mut self.expected else { return Move::Go(Step::Consult) };
        match answer {
            Ok(value) => {
                expected.value = Some(value);
                self.current().reply_owed = false;
            }
            Err(_) if more_to_come || (expected.value.is_some() && !told) => {}
            Err(why) if expected.mismatches >= expected.spec.retries => {
                let message = format!("no valid output after {} tries: {why}", expected.mismatches + 1);
                self.fail(Error::new(ErrorCode::InvalidOutput, message));
            }
            Err(why) => {
                expected.mismatches += 1;
                self.current().reply_owed = true;
                if !told {
                    let reminder = format!("{why}\nHand in your answer by calling the {} tool.", OutputSpec::TOOL);
                    let reminder = self.stamp(Message::custom("output", reminder));
                    return Move::Write(self.append(reminder), Step::Consult);
                }
            }
        }
        Move::Go(Step::Consult)
    }
}
