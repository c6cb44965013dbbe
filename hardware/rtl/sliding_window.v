// Turns pixels in row-major order into the SIZE x SIZE patch that ends at each, 2 enabled cycles later.
// Line buffers keep the rows above, so each pixel is sent once. Word 0 of the patch is the newest pixel,
// and the last word is the top left corner.
module sliding_window #(
    parameter SIZE  = 5,
    parameter WIDTH = 228
) (
    input wire clock,
    input wire enable,

    input wire                     push,
    input wire [             31:0] pixel,
    input wire [$clog2(WIDTH)-1:0] column,

    output reg [32*SIZE*SIZE-1:0] patch
);
  localparam ROW_BITS = 32 * SIZE;

  // An entry is one column of the previous rows, the nearest first, so a single read serves them all.
  reg [ROW_BITS-33:0] lines[0:WIDTH-1];

  reg pushed;
  reg [31:0] newest;
  reg [ROW_BITS-33:0] above;
  reg [$clog2(WIDTH)-1:0] pushed_column;
  wire [ROW_BITS-1:0] entering = {above, newest};

  always @(posedge clock)
    if (enable) begin
      pushed <= push;
      newest <= pixel;
      above <= lines[column];
      pushed_column <= column;
    end

  integer row;
  always @(posedge clock)
    if (enable && pushed) begin
      lines[pushed_column] <= entering[ROW_BITS-33:0];
      for (row = 0; row < SIZE; row = row + 1)
        patch[ROW_BITS*row+:ROW_BITS] <= {patch[ROW_BITS*row+:ROW_BITS-32], entering[32*row+:32]};
    end
endmodule
