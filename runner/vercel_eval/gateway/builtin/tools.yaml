# The built-in tools as an agent sees them. Nothing here may tell one backend from another.
x-parts:
  - &closed {type: object, additionalProperties: false}
  - &id {type: integer, minimum: 1, description: The id that starting the command gave.}
  - &path {type: string, minLength: 1, description: A path relative to the working folder.}
  - &by_id {<<: *closed, required: [id], properties: {id: *id}}
  - &seconds {type: number, exclusiveMinimum: 0, maximum: 86400}

terminal.run:
  description: >-
    Run a shell command in the working folder, with no input. Each call gets a new shell.
    Long output is cut in the middle.
  inputSchema:
    <<: *closed
    required: [command]
    properties:
      command: {type: string, minLength: 1}
      timeout: {<<: *seconds, description: "Seconds until it is killed. Default: 120, or none in the background."}
      background: {type: boolean, description: Return a process id at once instead of waiting.}

process.list:
  description: List the background commands.
  inputSchema: {<<: *closed, properties: {}}
process.poll:
  description: Say whether a background command is still running.
  inputSchema: *by_id
process.wait:
  description: Wait for a background command to end, and give its output so far.
  inputSchema:
    <<: *closed
    required: [id]
    properties: {id: *id, timeout: {<<: *seconds, description: "The most seconds to wait. Default: 60."}}
process.logs:
  description: Give a background command's output so far.
  inputSchema: *by_id
process.kill:
  description: Kill a background command and all that it started.
  inputSchema: *by_id

files.read:
  description: Read a text file. A long one is cut in the middle; read it in parts with line and count.
  inputSchema:
    <<: *closed
    required: [path]
    properties:
      path: *path
      line: {type: integer, minimum: 1, description: "The first line to read, counting from 1."}
      count: {type: integer, minimum: 1, description: How many lines to read.}
files.write:
  description: Create or replace a text file, and any folders that it needs.
  inputSchema: {<<: *closed, required: [path, text], properties: {path: *path, text: {type: string}}}
files.edit:
  description: Replace exact text in a file.
  inputSchema:
    <<: *closed
    required: [path, old, new]
    properties:
      path: *path
      old: {type: string, minLength: 1, description: "It must occur exactly once, unless all is true."}
      new: {type: string}
      all: {type: boolean, description: Replace every occurrence.}
files.search:
  description: Find the lines that match an extended regular expression, in a file or below a folder.
  inputSchema:
    <<: *closed
    required: [pattern]
    properties:
      pattern: {type: string, minLength: 1}
      path: *path
      glob: {type: string, description: "Only files with such names, such as *.py."}
