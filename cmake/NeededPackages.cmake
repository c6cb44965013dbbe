# pip shows a build's output only if it fails, so the remedy is printed before anything can.
execute_process(COMMAND bash "${CMAKE_CURRENT_LIST_DIR}/../scripts/list-packages.sh" build OUTPUT_VARIABLE packages)
string(REPLACE "\n" " " packages "${packages}")
message(NOTICE "\nIf a tool, a library or a header is missing, this installs it on Debian:\n\n"
  "  sudo apt-get install ${packages}python3-dev\n")
