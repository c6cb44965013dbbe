// Holds a value back for CYCLES enabled cycles, beside a pipeline of that length.
module delay #(
    parameter WIDTH  = 1,
    parameter CYCLES = 2
) (
    input  wire             clock,
    input  wire             enable,
    input  wire [WIDTH-1:0] value,
    output wire [WIDTH-1:0] delayed
);
  reg [WIDTH*CYCLES-1:0] line;

  always @(posedge clock) if (enable) line <= {line[WIDTH*(CYCLES-1)-1:0], value};

  assign delayed = line[WIDTH*CYCLES-1-:WIDTH];
endmodule
