"""The built-in kinds of agent, the protocol that every agent follows, and the user it talks to."""
