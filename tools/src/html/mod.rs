pub(crate) fn write(_: &stagelight::Profile, _: &mut dyn std::io::Write) -> std::io::Result<()> {
    Ok(())
}
