# Lets agentsan create the user namespaces of its sandbox, and changes nothing else.
# Its children would inherit that, so each of its processes leaves this profile unless it builds one.
abi <abi/4.0>,

profile agentsan "PROGRAM" flags=(unconfined) {
  userns,
}
