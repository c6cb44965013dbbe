// Everything on a board behind its network interface: request words in, reply words out.
//
// All streams here follow one rule. A word moves at a rising edge when valid and ready are both high, and
// the sender holds it until then. Reset is synchronous.
module thaw_core (
    input wire clock,
    input wire reset,

    input  wire        in_valid,
    output wire        in_ready,
    input  wire [31:0] in_data,

    output wire        out_valid,
    input  wire        out_ready,
    output wire [31:0] out_data,

    output wire busy  // Low when nothing more will come out until more goes in.
);
  localparam [31:0] CONVOLUTION = 32'h4CD2E19C;
  localparam [31:0] ECHO = 32'hF218E0A2;
  localparam [31:0] LARGE_ECHO = 32'h2CB31E7C;
  localparam SIZE = 5;
  localparam SIDE = 228;
  localparam [15:0] TAPS = SIZE * SIZE;
  localparam [15:0] PIXELS = SIDE * SIDE;

  wire request_valid, request_ready, reply_valid, reply_ready;
  wire payload_valid, payload_ready, result_valid, result_ready;
  wire [31:0] request_data, reply_data, payload_data, result_data, module_id;
  wire [3:0] parts_busy;
  reg [15:0] payload_words, result_words;

  assign busy = |parts_busy;

  // Hosts count on room for two convolution jobs.
  queue #(
      .ADDRESS_BITS(17)
  ) requests (
      .clock(clock),
      .reset(reset),
      .in_valid(in_valid),
      .in_ready(in_ready),
      .in_data(in_data),
      .out_valid(request_valid),
      .out_ready(request_ready),
      .out_data(request_data),
      .busy(parts_busy[0])
  );

  job_parser parser (
      .clock(clock),
      .reset(reset),
      .request_valid(request_valid),
      .request_ready(request_ready),
      .request_data(request_data),
      .reply_valid(reply_valid),
      .reply_ready(reply_ready),
      .reply_data(reply_data),
      .module_id(module_id),
      .payload_words(payload_words),
      .result_words(result_words),
      .payload_valid(payload_valid),
      .payload_ready(payload_ready),
      .payload_data(payload_data),
      .result_valid(result_valid),
      .result_ready(result_ready),
      .result_data(result_data),
      .busy(parts_busy[1])
  );

  always @* begin
    case (module_id)
      CONVOLUTION: {payload_words, result_words} = {TAPS + PIXELS, PIXELS};
      ECHO: {payload_words, result_words} = {16'd4, 16'd4};
      LARGE_ECHO: {payload_words, result_words} = {16'd1024, 16'd1024};
      default: {payload_words, result_words} = 32'd0;
    endcase
  end

  wire convolving = module_id == CONVOLUTION;
  wire pixel_ready, sum_valid;
  wire [31:0] sum_data;

  convolution #(
      .SIZE(SIZE),
      .SIDE(SIDE)
  ) filter (
      .clock(clock),
      .reset(reset),
      .in_valid(payload_valid && convolving),
      .in_ready(pixel_ready),
      .in_data(payload_data),
      .out_valid(sum_valid),
      .out_ready(result_ready),
      .out_data(sum_data),
      .busy(parts_busy[2])
  );

  // The echo modules differ only in length: for both, the payload is wired to the result.
  assign payload_ready = convolving ? pixel_ready : result_ready;
  assign result_valid = convolving ? sum_valid : payload_valid;
  assign result_data = convolving ? sum_data : payload_data;

  // This one only keeps out_ready away from the enable of every register in the datapath.
  queue #(
      .ADDRESS_BITS(4)
  ) replies (
      .clock(clock),
      .reset(reset),
      .in_valid(reply_valid),
      .in_ready(reply_ready),
      .in_data(reply_data),
      .out_valid(out_valid),
      .out_ready(out_ready),
      .out_data(out_data),
      .busy(parts_busy[3])
  );
endmodule
