//! Converts between the protocol's content blocks and ours.

use agent_client_protocol::v1::schema::{
    BlobResourceContents, ContentBlock, EmbeddedResource, EmbeddedResourceResource as Embedded, ImageContent,
};

use crate::vocabulary::{Content, Document, Error, ErrorCode, Image, Input, Result};

/// One message of all the blocks of a prompt.
pub(super) fn input(blocks: Vec<ContentBlock>) -> Result<Input> {
    let (mut input, mut texts) = (Input::default(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(text) => texts.push(text.text),
            ContentBlock::ResourceLink(link) => texts.push(format!("[{}]({})", link.name, link.uri)),
            ContentBlock::Image(ImageContent { data, mime_type, .. }) => input.images.push(Image { data, mime_type }),
            ContentBlock::Resource(EmbeddedResource { resource: Embedded::TextResourceContents(file), .. }) => {
                texts.push(fenced(&file.uri, &file.text));
            }
            ContentBlock::Resource(EmbeddedResource { resource: Embedded::BlobResourceContents(file), .. }) => {
                let (data, mime_type) =
                    (file.blob, file.mime_type.unwrap_or_else(|| "application/octet-stream".into()));
                if mime_type.starts_with("image/") {
                    input.images.push(Image { data, mime_type });
                } else {
                    input.documents.push(Document { data, mime_type, name: Some(file.uri) });
                }
            }
            _ => {
                return Err(Error::new(ErrorCode::InvalidInput, "a prompt may hold text, images, links and resources"));
            }
        }
    }
    Ok(Input { text: texts.join("\n"), ..input })
}

/// The fence is longer than any in the file, so the file cannot end it.
fn fenced(uri: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{uri}:\n{fence}\n{text}\n{fence}")
}

pub(super) fn block(content: &Content) -> ContentBlock {
    match content {
        Content::Text { text } => text.into(),
        Content::Image(image) => ContentBlock::Image(ImageContent::new(&image.data, &image.mime_type)),
        Content::Document(Document { data, mime_type, name }) => {
            let file =
                BlobResourceContents::new(data, name.as_deref().unwrap_or("document")).mime_type(mime_type.clone());
            ContentBlock::Resource(EmbeddedResource::new(Embedded::BlobResourceContents(file)))
        }
    }
}
