# Lets agentsan create the user namespaces of its sandbox, and changes nothing else.
abi <abi/4.0>,

profile agentsan "PROGRAM" flags=(unconfined) {
  userns,
}
