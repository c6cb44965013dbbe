# pip shows a build's output only if it fails, so the remedy is printed before anything can.
file(READ "${CMAKE_CURRENT_LIST_DIR}/../scripts/packages.txt" groups)
string(REGEX MATCH "\\[build\\]\n([^[]*)" group "${groups}")
string(REGEX REPLACE "#[^\n]*\n" "" packages "${CMAKE_MATCH_1}")
string(REGEX REPLACE "\n+" " " packages "${packages}")
message(NOTICE "\nIf a tool, a library or a header is missing, this installs it on Debian and Ubuntu:\n\n"
  "  sudo apt-get install ${packages}python3-dev\n")
