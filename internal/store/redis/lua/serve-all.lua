-- This ends a script by having serve answer all its calls. An error fails only its own call.
-- serve is given the number of the first call that has no reply, and the replies so far.
-- It returns that call's reply, or else adds replies itself.
local replies = {}
while #replies < calls do
  local first = #replies + 1
  local ok, reply = pcall(serve, first, replies)
  if not ok then
    reply = {'error', type(reply) == 'table' and reply.err or tostring(reply)}
    if string.find(reply[2], 'READONLY ', 1, true) or string.find(reply[2], 'non local key', 1, true) then
      -- As an error of the whole run, this makes go-redis leave a demoted primary.
      return redis.error_reply("READONLY You can't write against a read only replica.")
    end
  end
  -- A call that was left without a reply would be served for ever, and the server would hang.
  if reply or not replies[first] then
    replies[#replies + 1] = reply or {'error', 'ERR the call has no reply'}
  end
end
return replies
