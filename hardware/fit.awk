# Reads Yosys's count of cells, and compares it with the XC7A100T.

function resource(name, capacity) { names[++resources] = name; available[name] = capacity }

BEGIN {
  resource("LUTs", 63400)
  resource("flip-flops", 126800)
  resource("carry chains", 15850)
  resource("wide multiplexers", 31700 + 15850)
  resource("DSP slices", 240)
  resource("36 Kbit block RAMs", 135)
}

/Number of cells/ { in_cells = 1; next }
!in_cells || NF != 2 { next }
{ cells += $2 }

$1 ~ /^(LUT[1-6]|INV|SRL16E|SRLC32E)$/ { used["LUTs"] += $2; next }
$1 ~ /^RAM(32|64)M$/                   { used["LUTs"] += 4 * $2; next }
$1 ~ /^FD[RSCP]E$/                     { used["flip-flops"] += $2; next }
$1 == "CARRY4"                         { used["carry chains"] += $2; next }
$1 ~ /^MUXF[78]$/                      { used["wide multiplexers"] += $2; next }
$1 == "DSP48E1"                        { used["DSP slices"] += $2; next }
$1 == "RAMB36E1"                       { used["36 Kbit block RAMs"] += $2; next }
$1 == "RAMB18E1"                       { used["36 Kbit block RAMs"] += $2 / 2; next }
{ problem = "the cost of a " $1 " is not known" }

END {
  if (!cells) problem = "no cells were counted"
  printf "%-20s %8s %9s %6s\n", "resource", "used", "XC7A100T", "share"
  for (i = 1; i <= resources; i++) {
    name = names[i]
    printf "%-20s %8g %9d %5.0f%%\n", name, used[name], available[name], 100 * used[name] / available[name]
    if (used[name] > available[name]) problem = "the core needs more " name " than the XC7A100T has"
  }
  if (problem) { print "error: " problem > "/dev/stderr"; exit 1 }
}
